//! Serves the fence from outside: it forwards the open routes, and answers DNS queries.

use std::io::{self, PipeWriter};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

use rowgauge_io::db::driver::CONNECT_TIMEOUT;
use rustix::event::{PollFd, PollFlags, poll};

use super::names::Names;

/// A listener inside, and the addresses outside that it leads to.
type Route = (TcpListener, Vec<SocketAddr>);

/// Dropping it closes the routes and their connections.
pub struct Routes(Option<(PipeWriter, JoinHandle<()>)>);

impl Routes {
    pub fn start(routes: Vec<Route>, name_server: UdpSocket, names: Arc<Names>) -> io::Result<Routes> {
        let (stopped, stop) = io::pipe()?;
        name_server.set_nonblocking(true)?;
        routes.iter().try_for_each(|(listener, _)| listener.set_nonblocking(true))?;
        let serve = move || {
            let mut waits = vec![PollFd::new(&stopped, PollFlags::IN), PollFd::new(&name_server, PollFlags::IN)];
            waits.extend(routes.iter().map(|(listener, _)| PollFd::new(listener, PollFlags::IN)));
            let (mut clients, mut query) = (Vec::<Weak<TcpStream>>::new(), [0; 512]);
            while waits[0].revents().is_empty() {
                let _ = poll(&mut waits, None);
                if let Ok((length, sender)) = name_server.recv_from(&mut query) {
                    let _ = names.answer(&query[..length]).map(|reply| name_server.send_to(&reply, sender));
                }
                for (listener, outside) in &routes {
                    if let Ok((client, _)) = listener.accept() {
                        let (client, outside) = (Arc::new(client), outside.clone());
                        clients.retain(|client| client.strong_count() > 0);
                        clients.push(Arc::downgrade(&client));
                        // A failure closes the job's connection, and the job reports that.
                        thread::spawn(move || _ = forward(&client, &outside));
                    }
                }
            }
            clients.iter().filter_map(Weak::upgrade).for_each(|client| _ = client.shutdown(Shutdown::Both));
        };
        Ok(Routes(Some((stop, thread::spawn(serve)))))
    }
}

impl Drop for Routes {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            let _ = rustix::io::write(stop, &[0]);
            let _ = thread.join();
        }
    }
}

fn forward(client: &TcpStream, outside: &[SocketAddr]) -> io::Result<()> {
    let server = outside.iter().find_map(|address| TcpStream::connect_timeout(address, CONNECT_TIMEOUT).ok());
    let server = server.ok_or(io::ErrorKind::ConnectionRefused)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    };
    thread::scope(|scope| {
        scope.spawn(|| copy(&server, client));
        copy(client, &server);
        // The job may still be reading. Once its side is closed both ways, nobody waits for the server.
        let _ = poll(&mut [PollFd::new(client, PollFlags::empty())], None);
        server.shutdown(Shutdown::Both)
    })
}
