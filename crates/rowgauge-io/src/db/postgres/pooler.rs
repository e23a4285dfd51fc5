//! What a connection through a pooler must keep, since each of its transactions may get another server session.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::TryFutureExt;
use futures_util::future::MapOk;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::CancelToken;
use tokio_postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::db::url::Server;

pub struct Pooled {
    /// The statements that each transaction starts with.
    settings: RefCell<String>,
    /// The prepared statements by which the driver looks up types, by name. It expects them to last.
    type_lookups: RefCell<Vec<(String, String)>>,
}

/// The driver's prepared statements that were made in this transaction. A pooler that keeps them gives them other names.
pub const NEW_TYPE_LOOKUPS: &str = "SELECT name, statement FROM pg_prepared_statements
    WHERE name ~ '^s[0-9]+$' AND NOT from_sql AND prepare_time >= now()";

impl Pooled {
    pub fn new(settings: String) -> Pooled {
        Pooled { settings: RefCell::new(settings), type_lookups: RefCell::default() }
    }

    pub fn add_settings(&self, statements: &str) {
        self.settings.borrow_mut().push_str(statements);
    }

    /// The statements of one message are one transaction, unless one of them begins a longer one.
    pub fn after_settings(&self, sql: &str) -> String {
        format!("{}{sql}", self.settings.borrow())
    }

    pub fn prepare_type_lookups(&self) -> String {
        self.type_lookups.borrow().iter().map(|(name, sql)| format!("PREPARE {name} AS {sql};")).collect()
    }

    /// Takes the rows of [`NEW_TYPE_LOOKUPS`], and returns the statements that remove all the look-ups from the session.
    pub fn remove_type_lookups(&self, new: impl IntoIterator<Item = (String, String)>) -> String {
        let mut lookups = self.type_lookups.borrow_mut();
        lookups.extend(new);
        lookups.iter().map(|(name, _)| format!("DEALLOCATE {name};")).collect()
    }
}

/// Asks the pooler to cancel a statement, and waits until it hangs up, as libpq does.
///
/// The driver's own request hangs up first. PgBouncer then drops the request, and its version 1.18 can crash.
pub async fn cancel(token: &CancelToken, server: &Server, tls: MakeRustlsConnect) -> io::Result<()> {
    match (&server.socket, server.address) {
        (Some(folder), None) => {
            let socket = UnixStream::connect(folder.join(format!(".s.PGSQL.{}", server.port))).await?;
            cancel_on(socket, token, server, tls).await
        }
        (_, address) => {
            let host = address.map_or_else(|| server.host.clone(), |address| address.to_string());
            cancel_on(TcpStream::connect((host, server.port)).await?, token, server, tls).await
        }
    }
}

async fn cancel_on<S>(socket: S, token: &CancelToken, server: &Server, mut tls: MakeRustlsConnect) -> io::Result<()>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let tls = MakeTlsConnect::<ClosedByPeer<S>>::make_tls_connect(&mut tls, &server.host).map_err(io::Error::other)?;
    token.cancel_query_raw(ClosedByPeer(socket), ClosedByPeer(tls)).await.map_err(io::Error::other)
}

/// A stream whose shutdown waits for the other side to close it, or a TLS connector that makes such a stream.
struct ClosedByPeer<T>(T);

impl<S: AsyncRead + Unpin> AsyncRead for ClosedByPeer<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, into: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, into)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for ClosedByPeer<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    /// A request to cancel has no answer, so the read ends only with the connection.
    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.poll_read(context, &mut ReadBuf::new(&mut [0]))
    }
}

impl<S: TlsStream + Unpin> TlsStream for ClosedByPeer<S> {
    fn channel_binding(&self) -> ChannelBinding {
        self.0.channel_binding()
    }
}

impl<S, T: TlsConnect<S>> TlsConnect<S> for ClosedByPeer<T> {
    type Stream = ClosedByPeer<T::Stream>;
    type Error = T::Error;
    type Future = MapOk<T::Future, fn(T::Stream) -> Self::Stream>;

    fn connect(self, stream: S) -> Self::Future {
        self.0.connect(stream).map_ok(ClosedByPeer)
    }
}
