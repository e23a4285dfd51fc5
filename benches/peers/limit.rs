//! A server's limit: a client that asks for a table on two connections, and throws the bytes away unread.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, BorrowedFd};

const CONNECTIONS: u64 = 2;

/// Reads until the bytes so far end as `is_end` wants. No value in these tables looks like such an end.
fn discard(socket: &mut TcpStream, is_end: impl Fn(&[u8]) -> bool) {
    const TAIL: usize = 16;
    let (mut buffer, mut total) = (vec![0; 1 << 18], 0);
    loop {
        let count = socket.read(&mut buffer[TAIL..]).expect("the server answers");
        assert!(count > 0, "the server hung up");
        total += count;
        if is_end(&buffer[..TAIL + count]) && total > 4096 {
            return;
        }
        buffer.copy_within(count..count + TAIL, 0);
    }
}

fn from_postgres(url: &str, query: &str) {
    let address = url::Url::parse(url).expect("it is a URL").socket_addrs(|| Some(5432)).expect("it has a host");
    let mut socket = TcpStream::connect(&address[..]).expect("the server is there");
    socket.set_nonblocking(true).expect("it is a socket");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("there is a runtime");
    let _session = runtime.block_on(async {
        let stream = tokio::net::TcpStream::from_std(socket.try_clone().expect("it is open")).expect("it is a socket");
        let config: tokio_postgres::Config = url.parse().expect("it is PostgreSQL's");
        config.connect_raw(stream, tokio_postgres::NoTls).await.expect("it logs in")
    });
    socket.set_nonblocking(false).expect("it is a socket");
    let text = format!(
        "SET max_parallel_workers_per_gather = 0; SET jit = off; SET enable_seqscan = off; COPY ({query}) TO STDOUT (FORMAT binary)\0"
    );
    socket.write_all(&[b"Q", &(text.len() as u32 + 4).to_be_bytes()[..], text.as_bytes()].concat()).expect("it sends");
    discard(&mut socket, |bytes| bytes.ends_with(b"\0Z\0\0\0\x05I"));
}

fn from_mysql(url: &str, query: &str) {
    let session = mysql::Conn::new(format!("{url}?prefer_socket=false").as_str()).expect("it logs in");
    // SAFETY: the session keeps the descriptor open until it has been duplicated.
    let socket = unsafe { BorrowedFd::borrow_raw(session.as_raw_fd()) }.try_clone_to_owned().expect("it is open");
    let mut socket = TcpStream::from(socket);
    socket
        .write_all(&[&(query.len() as u32 + 1).to_le_bytes()[..], b"\x03", query.as_bytes()].concat())
        .expect("it sends");
    let ends_with_packet_of = |bytes: &[u8], length: usize| matches!(bytes[bytes.len() - length - 4..], [first, 0, 0, _, 0xfe, 0, 0, ..] if usize::from(first) == length);
    discard(&mut socket, |bytes| ends_with_packet_of(bytes, 5) || ends_with_packet_of(bytes, 7));
}

pub fn drain(url: &str, table: &str, rows: u64) {
    std::thread::scope(|scope| {
        for part in 0..CONNECTIONS {
            let (after, last) = (rows * part / CONNECTIONS, rows * (part + 1) / CONNECTIONS);
            let query = format!("SELECT * FROM {table} WHERE id > {after} AND id <= {last}");
            scope.spawn(
                move || if url.starts_with("postgres") { from_postgres(url, &query) } else { from_mysql(url, &query) },
            );
        }
    });
}
