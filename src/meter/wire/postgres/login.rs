//! Answers a client's start-up, and logs in to the server with the relay's own credentials.

use std::io::{self, Read, Write};

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use ring::digest;
use rowgauge_io::db::url::{Server, Tls};
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::messages::{HEADER, body_length, message};
use crate::meter::wire::frames::Fields;
use crate::meter::wire::link::{Link, malformed};
use crate::meter::wire::protocol::{Route, is_same_secret};

// What a first message has in place of the protocol's version.
const CANCEL_REQUEST: u32 = 80_877_102;
const TLS_REQUEST: u32 = 80_877_103;
const GSS_REQUEST: u32 = 80_877_104;
/// The first byte from a client that starts TLS without asking.
const TLS_HANDSHAKE: u8 = 0x16;

// The server's authentication requests.
const AUTHENTICATED: u32 = 0;
const CLEARTEXT: u32 = 3;
const MD5: u32 = 5;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

/// Also returns all that the server told the client, up to its first ReadyForQuery.
pub fn log_in(client: &mut Link, route: &Route) -> io::Result<Option<(Link, Vec<u8>)>> {
    let (version, body) = read_start_up(client)?;
    if version == CANCEL_REQUEST {
        // The client has the server's own key, and waits until the server hangs up.
        let mut server = connect(&route.server)?;
        server.write_all(&first_message(version, &body))?;
        return server.read(&mut [0]).map(|_| None);
    }
    let mut fields = Fields(&body);
    let mut parameters: Vec<_> = std::iter::from_fn(|| fields.string().zip(fields.string())).collect();
    if !route.admits(client, knows_password)? {
        return refuse(client, "28P01", route.refusal());
    }
    let is_off =
        |value: &[u8]| ["0", "false", "no", "off"].iter().any(|off| value.eq_ignore_ascii_case(off.as_bytes()));
    if route.is_fenced() && parameters.iter().any(|&(name, value)| name == b"replication" && !is_off(value)) {
        return refuse(client, "0A000", "rowgauge's fence lets no replication through");
    }
    let database = route.server.database.as_ref().filter(|_| route.is_fenced());
    for (name, value) in [("user", &route.server.user)].into_iter().chain(database.map(|name| ("database", name))) {
        parameters.retain(|parameter| parameter.0 != name.as_bytes());
        parameters.push((name.as_bytes(), value.as_bytes()));
    }
    let mut body: Vec<u8> =
        parameters.iter().flat_map(|(name, value)| [name, &[0][..], value, &[0]].concat()).collect();
    body.push(0);

    let mut welcome = Vec::new();
    let logged_in = connect(&route.server).and_then(|mut server| {
        server.write_all(&first_message(version, &body))?;
        Ok(authenticate(&mut server, route, &mut welcome)?.then_some(server))
    });
    match logged_in {
        Ok(server) => client.write_all(&welcome).map(|()| server.map(|server| (server, welcome))),
        Err(error) => refuse(client, "08001", &route.failure(&error)),
    }
}

fn first_message(version: u32, body: &[u8]) -> Vec<u8> {
    [&(8 + body.len() as u32).to_be_bytes(), &version.to_be_bytes(), body].concat()
}

fn read_message(link: &mut Link) -> io::Result<(u8, Vec<u8>)> {
    let mut header = [0; HEADER];
    link.read_exact(&mut header)?;
    Ok((header[0], link.read_body(body_length(&header))?))
}

/// Returns the first message that does not ask for encryption.
fn read_start_up(client: &mut Link) -> io::Result<(u32, Vec<u8>)> {
    const ALPN: Option<&str> = Some("postgresql");
    let mut first = [0];
    client.socket.stream.peek(&mut first)?;
    if first == [TLS_HANDSHAKE] {
        client.accept_tls(ALPN)?;
    }
    loop {
        let mut words = [[0; 4]; 2];
        client.read_exact(words.as_flattened_mut())?;
        let [length, version] = words.map(u32::from_be_bytes);
        let body = client.read_body((length as usize).checked_sub(8).ok_or_else(malformed)?)?;
        match version {
            // A client that only prefers TLS cannot be told from one that requires it.
            TLS_REQUEST if !client.is_encrypted() => client.write_all(b"S").and_then(|()| client.accept_tls(ALPN))?,
            TLS_REQUEST | GSS_REQUEST => client.write_all(b"N")?,
            _ => return Ok((version, body)),
        }
    }
}

/// The password does not leave this machine.
fn knows_password(client: &mut Link, password: &str) -> io::Result<bool> {
    client.write_all(&message(b'R', &[&CLEARTEXT.to_be_bytes()]))?;
    let (tag, body) = read_message(client)?;
    Ok(tag == b'p' && Fields(&body).string().is_some_and(|given| is_same_secret(given, password.as_bytes())))
}

fn refuse<T>(client: &mut Link, sqlstate: &str, reason: &str) -> io::Result<Option<T>> {
    client.write_all(&message(b'E', &[format!("SFATAL\0VFATAL\0C{sqlstate}\0M{reason}\0\0").as_bytes()])).map(|()| None)
}

fn connect(server: &Server) -> io::Result<Link> {
    let mut link = Link::connect(&server.endpoint())?;
    if server.tls != Tls::Disable {
        link.write_all(&first_message(TLS_REQUEST, &[]))?;
        if link.read_body(1)? == b"S" {
            link.connect_tls(server)?;
        } else if server.tls != Tls::Prefer {
            return Err(io::Error::other("it does not offer TLS"));
        }
    }
    Ok(link)
}

/// Answers the server's challenges, and adds all else that it says to `welcome`. Returns whether it let us in.
fn authenticate(server: &mut Link, route: &Route, welcome: &mut Vec<u8>) -> io::Result<bool> {
    let password = || route.password().ok_or_else(|| io::Error::other("it asks for a password, and none was given"));
    let mut must_bind = route.server.own_option("channel_binding") == Some("require");
    loop {
        let (tag, body) = read_message(server)?;
        let mut fields = Fields(&body);
        match fields.array().map(u32::from_be_bytes).filter(|_| tag == b'R') {
            Some(SASL) => {
                scram(server, &route.server, &password()?, fields)?;
                must_bind = false;
            }
            Some(_) if must_bind => return Err(no_channel_binding()),
            Some(CLEARTEXT) => server.write_all(&message(b'p', &[password()?.as_bytes(), &[0]]))?,
            Some(MD5) => {
                let salt = fields.array().ok_or_else(malformed)?;
                let hash = md5_hash(route.server.user.as_bytes(), password()?.as_bytes(), salt);
                server.write_all(&message(b'p', &[hash.as_bytes(), &[0]]))?;
            }
            Some(AUTHENTICATED) | None => welcome.extend(message(tag, &[&body])),
            Some(_) => return Err(io::Error::other("it asks for a way of logging in that is not supported")),
        }
        if let b'Z' | b'E' = tag {
            return Ok(tag == b'Z');
        }
    }
}

fn no_channel_binding() -> io::Error {
    io::Error::other("it does not use channel binding, which is required")
}

fn scram(link: &mut Link, server: &Server, password: &str, mut mechanisms: Fields) -> io::Result<()> {
    let offers_binding = std::iter::from_fn(|| mechanisms.string()).any(|name| name == SCRAM_SHA_256_PLUS.as_bytes());
    let wish = server.own_option("channel_binding");
    let (mechanism, binding) = match certificate_hash(link).filter(|_| wish != Some("disable")) {
        Some(hash) if offers_binding => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash)),
        _ if wish == Some("require") => return Err(no_channel_binding()),
        Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
        None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
    };
    let mut exchange = |parts: &[&[u8]], expected: u32| {
        link.write_all(&message(b'p', parts))?;
        match read_message(link)? {
            (b'R', body) if body.starts_with(&expected.to_be_bytes()) => Ok(body[4..].to_vec()),
            _ => Err(io::Error::other("it does not accept the password")),
        }
    };
    let mut scram = ScramSha256::new(password.as_bytes(), binding);
    let length = (scram.message().len() as u32).to_be_bytes();
    let challenge = exchange(&[mechanism.as_bytes(), &[0], &length, scram.message()], SASL_CONTINUE)?;
    scram.update(&challenge)?;
    let signature = exchange(&[scram.message()], SASL_FINAL)?;
    scram.finish(&signature)
}

/// RFC 5929's `tls-server-end-point`, whose hash follows the certificate's signature.
fn certificate_hash(link: &Link) -> Option<Vec<u8>> {
    let certificate = link.peer_certificate()?;
    // Each hash with RSA, and with ECDSA. SHA-1 is replaced by SHA-256.
    let hash = match Certificate::from_der(certificate).ok()?.signature_algorithm.oid.to_string().as_str() {
        "1.2.840.113549.1.1.5" | "1.2.840.113549.1.1.11" | "1.2.840.10045.4.3.2" => &digest::SHA256,
        "1.2.840.113549.1.1.12" | "1.2.840.10045.4.3.3" => &digest::SHA384,
        "1.2.840.113549.1.1.13" | "1.2.840.10045.4.3.4" => &digest::SHA512,
        _ => return None,
    };
    Some(digest::digest(hash, certificate).as_ref().to_vec())
}
