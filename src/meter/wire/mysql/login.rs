//! Answers a client's handshake, and logs in to the server with the relay's own credentials.

use std::io::{self, Read, Write};

use mysql_common::constants::{CapabilityFlags as Flags, MariadbCapabilities, StatusFlags};
use mysql_common::packets::AuthPlugin;
use mysql_common::proto::MySerialize;
use rowgauge_io::db::url::Tls;

use super::packets::{Completion, EOF, ERROR, HEADER, OK, packets, payload_length};
use crate::meter::wire::frames::Fields;
use crate::meter::wire::link::{Link, malformed};
use crate::meter::wire::protocol::{Route, is_same_secret};

/// The client is not offered these, which would hide the wire or lay it out in rare ways.
const STRUCK: Flags = Flags::CLIENT_COMPRESS
    .union(Flags::CLIENT_ZSTD_COMPRESSION_ALGORITHM)
    .union(Flags::CLIENT_OPTIONAL_RESULTSET_METADATA)
    .union(Flags::MULTI_FACTOR_AUTHENTICATION)
    .union(Flags::CLIENT_PROGRESS_OBSOLETE)
    .union(Flags::CLIENT_SSL_VERIFY_SERVER_CERT);
/// Of MariaDB's own capabilities, it is offered only these.
const KEPT_OF_MARIADB: MariadbCapabilities = MariadbCapabilities::MARIADB_CLIENT_STMT_BULK_OPERATIONS
    .union(MariadbCapabilities::MARIADB_CLIENT_EXTENDED_METADATA)
    .union(MariadbCapabilities::MARIADB_CLIENT_CACHE_METADATA);

const AUTH_SWITCH: u8 = EOF;
const MORE_DATA: u8 = 1;
// The steps of `caching_sha2_password`.
const SEND_PUBLIC_KEY: u8 = 2;
const FAST_PATH_PASSED: u8 = 3;
const SEND_PASSWORD: u8 = 4;

/// What the client and the server have agreed on.
pub struct Agreed {
    pub capabilities: Flags,
    pub status: StatusFlags,
    pub version: String,
    /// The database that the client named.
    pub database: Option<Vec<u8>>,
}

/// Numbers the packets of one side's log-in.
struct Exchange<'a> {
    link: &'a mut Link,
    sequence: u8,
}

impl Exchange<'_> {
    fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut header = [0; HEADER];
        self.link.read_exact(&mut header)?;
        self.sequence = header[3].wrapping_add(1);
        self.link.read_body(payload_length(&header))
    }

    fn write(&mut self, payload: &[u8]) -> io::Result<()> {
        let sequence = self.sequence;
        self.sequence = sequence.wrapping_add(1);
        self.link.write_all(&packets(sequence, payload))
    }

    fn refuse<T>(&mut self, reason: &str) -> io::Result<Option<T>> {
        const ACCESS_DENIED: u16 = 1045;
        // Before the greeting, an error has no SQLSTATE.
        let sqlstate: &[u8] = if self.sequence == 0 { b"" } else { b"#28000" };
        self.write(&[&[ERROR][..], &ACCESS_DENIED.to_le_bytes(), sqlstate, reason.as_bytes()].concat()).map(|()| None)
    }
}

struct Greeting {
    version: Vec<u8>,
    connection_id: [u8; 4],
    nonce: Vec<u8>,
    capabilities: Flags,
    /// The character set and the status.
    defaults: [u8; 3],
    mariadb: MariadbCapabilities,
    plugin: AuthPlugin<'static>,
}

impl Greeting {
    fn parse(payload: &[u8]) -> Option<Greeting> {
        let mut fields = Fields(payload.strip_prefix(&[10])?);
        let (version, connection_id, nonce_start) = (fields.string()?, fields.array()?, fields.bytes(8)?);
        let [_, low_0, low_1, defaults @ .., high_0, high_1, nonce_length] = fields.array::<9>()?;
        let [_, _, _, _, _, _, mariadb @ ..] = fields.array::<10>()?;
        let (_, nonce_end) = fields.bytes(usize::from(nonce_length).max(21) - 8)?.split_last()?;
        Some(Greeting {
            version: version.into(),
            connection_id,
            nonce: [nonce_start, nonce_end].concat(),
            capabilities: Flags::from_bits_retain(u32::from_le_bytes([low_0, low_1, high_0, high_1])),
            defaults,
            mariadb: MariadbCapabilities::from_bits_retain(u32::from_le_bytes(mariadb)) & KEPT_OF_MARIADB,
            // These two are all that the relay can check.
            plugin: match AuthPlugin::from_bytes(fields.0) {
                AuthPlugin::CachingSha2Password => AuthPlugin::CachingSha2Password,
                _ => AuthPlugin::MysqlNativePassword,
            },
        })
    }

    fn for_client(&self, plugin: &AuthPlugin) -> Vec<u8> {
        let offered = ((self.capabilities - STRUCK) | Flags::CLIENT_SSL).bits().to_le_bytes();
        let (nonce_start, nonce_end) = self.nonce.split_at(8);
        let server = [&[10][..], &self.version, &[0], &self.connection_id, nonce_start, &[0]];
        let terms = [&offered[..2], &self.defaults, &offered[2..], &[self.nonce.len() as u8 + 1], &[0; 6]];
        let rest = [&self.mariadb.bits().to_le_bytes()[..], nonce_end, &[0], plugin.as_bytes(), &[0]];
        [server.concat(), terms.concat(), rest.concat()].concat()
    }
}

/// A client's answer to the greeting.
struct Response<'a> {
    capabilities: Flags,
    /// The largest packet and the character set.
    wishes: [u8; 5],
    mariadb: MariadbCapabilities,
    proof: &'a [u8],
    database: Option<&'a [u8]>,
    plugin: AuthPlugin<'a>,
    /// With their length.
    attributes: &'a [u8],
}

impl<'a> Response<'a> {
    /// A request for TLS is only this start of a response.
    const FIXED_BYTES: usize = 32;

    fn parse(payload: &'a [u8], greeting: &Greeting) -> Option<Response<'a>> {
        let mut fields = Fields(payload);
        let asked = Flags::from_bits_retain(u32::from_le_bytes(fields.array()?));
        let (wishes, _, mariadb, _user) = (fields.array()?, fields.bytes(19)?, fields.array()?, fields.string()?);
        let proof = if asked.contains(Flags::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA) {
            fields.counted_bytes()?
        } else {
            let count = fields.byte()?;
            fields.bytes(count.into())?
        };
        let mut string_if = |flag| if asked.contains(flag) { fields.string() } else { None };
        let (database, plugin) = (string_if(Flags::CLIENT_CONNECT_WITH_DB), string_if(Flags::CLIENT_PLUGIN_AUTH));
        asked.contains(Flags::CLIENT_PROTOCOL_41).then_some(Response {
            capabilities: asked & (greeting.capabilities - STRUCK - Flags::CLIENT_SSL),
            wishes,
            mariadb: MariadbCapabilities::from_bits_retain(u32::from_le_bytes(mariadb)) & greeting.mariadb,
            proof,
            database: database.filter(|name| !name.is_empty()),
            plugin: plugin.map_or(AuthPlugin::MysqlNativePassword, AuthPlugin::from_bytes),
            attributes: fields.0,
        })
    }
}

pub fn log_in(client: &mut Link, route: &Route) -> io::Result<Option<(Link, Agreed)>> {
    let mut client = Exchange { link: client, sequence: 0 };
    // The server speaks first, and the client needs its version and the id that KILL takes.
    let greeted = Link::connect(&route.server.endpoint())
        .and_then(|mut server| Ok((Exchange { link: &mut server, sequence: 0 }.read()?, server)));
    let (payload, mut server) = match greeted {
        Ok(greeted) => greeted,
        Err(error) => return client.refuse(&route.failure(&error)),
    };
    // It is an error, such as "too many connections".
    let Some(greeting) = Greeting::parse(&payload) else { return client.write(&payload).map(|()| None) };
    // Behind the fence a change of user gets a bare OK, and PHP expects more than that of `caching_sha2_password`.
    let offered = if route.is_fenced() { &AuthPlugin::MysqlNativePassword } else { &greeting.plugin };
    client.write(&greeting.for_client(offered))?;
    let mut payload = client.read()?;
    if payload.len() == Response::FIXED_BYTES {
        client.link.accept_tls(None)?;
        payload = client.read()?;
    }
    let response = Response::parse(&payload, &greeting).ok_or_else(malformed)?;
    let mut proof = response.proof.to_vec();
    let can_check = matches!(response.plugin, AuthPlugin::MysqlNativePassword | AuthPlugin::CachingSha2Password);
    let plugin = if can_check { &response.plugin } else { offered };
    // A client that starts with another plugin than was offered waits to be asked again.
    if response.plugin != *offered && response.capabilities.contains(Flags::CLIENT_PLUGIN_AUTH) {
        client.write(&[&[AUTH_SWITCH], plugin.as_bytes(), &[0], &greeting.nonce, &[0]].concat())?;
        proof = client.read()?;
    }
    let knows =
        |_: &mut Link, password: &str| Ok(is_same_secret(&proof, &prove(plugin, Some(password), &greeting.nonce)));
    if !route.admits(client.link, knows)? {
        return client.refuse(route.refusal());
    }
    let verdict = match authenticate(Exchange { link: &mut server, sequence: 1 }, route, &greeting, &response) {
        Ok(verdict) => verdict,
        Err(error) => return client.refuse(&route.failure(&error)),
    };
    let completion = Completion::of_ok(&verdict).filter(|_| verdict[0] == OK);
    // An empty password is sent as at most one byte, and is followed by no such step.
    if completion.is_some() && *plugin == AuthPlugin::CachingSha2Password && proof.len() > 1 {
        client.write(&[MORE_DATA, FAST_PATH_PASSED])?;
    }
    client.write(&verdict)?;
    Ok(completion.map(|Completion { status, .. }| {
        let (version, database) = (String::from_utf8_lossy(&greeting.version).into(), response.database.map(Vec::from));
        (server, Agreed { capabilities: response.capabilities, status, version, database })
    }))
}

fn prove(plugin: &AuthPlugin, password: Option<&str>, nonce: &[u8]) -> Vec<u8> {
    let mut proof = Vec::new();
    plugin.gen_data(password, nonce).inspect(|data| data.serialize(&mut proof));
    proof
}

/// Logs in on the client's terms, and returns the server's OK or error.
fn authenticate(mut server: Exchange, route: &Route, greeting: &Greeting, client: &Response) -> io::Result<Vec<u8>> {
    let (target, password) = (&route.server, route.password());
    let database = if route.is_fenced() { target.database.as_ref().map(String::as_bytes) } else { client.database };
    let uses_tls = target.tls != Tls::Disable && greeting.capabilities.contains(Flags::CLIENT_SSL);
    if !uses_tls && !matches!(target.tls, Tls::Disable | Tls::Prefer) {
        return Err(io::Error::other("it does not offer TLS"));
    }
    let attributes = if client.capabilities.contains(Flags::CLIENT_CONNECT_ATTRS) { client.attributes } else { &[] };
    let mut capabilities = client.capabilities | Flags::CLIENT_SECURE_CONNECTION | Flags::CLIENT_PLUGIN_AUTH;
    capabilities.set(Flags::CLIENT_SSL, uses_tls);
    capabilities.set(Flags::CLIENT_CONNECT_WITH_DB, database.is_some());
    capabilities.set(Flags::CLIENT_CONNECT_ATTRS, !attributes.is_empty());
    let [flags, mariadb] = [capabilities.bits(), client.mariadb.bits()].map(u32::to_le_bytes);
    let fixed = [&flags[..], &client.wishes, &[0; 19], &mariadb].concat();
    if uses_tls {
        server.write(&fixed)?;
        server.link.connect_tls(target)?;
    }
    let (mut plugin, mut nonce) = (greeting.plugin.clone(), greeting.nonce.clone());
    let proof = prove(&plugin, password.as_deref(), &nonce);
    let database = database.map(|name| [name, &[0]].concat()).unwrap_or_default();
    let who = [target.user.as_bytes(), &[0, proof.len() as u8], &proof].concat();
    server.write(&[&fixed[..], &who, &database, plugin.as_bytes(), &[0], attributes].concat())?;
    loop {
        let payload = server.read()?;
        let answer = match (&payload[..], &plugin) {
            ([OK | ERROR, ..], _) => return Ok(payload),
            ([AUTH_SWITCH, request @ ..], _) => {
                let mut fields = Fields(request);
                plugin = AuthPlugin::from_bytes(fields.string().ok_or_else(malformed)?).into_owned();
                nonce = fields.0.into();
                match plugin {
                    AuthPlugin::MysqlNativePassword | AuthPlugin::CachingSha2Password => nonce.truncate(20),
                    AuthPlugin::Ed25519 => {}
                    // An empty packet asks for the salt.
                    AuthPlugin::MariadbParsec { .. } => {
                        server.write(&[])?;
                        let salt = server.read()?;
                        plugin.read_add_data(salt.strip_prefix(&[MORE_DATA]).unwrap_or(&salt)).ok_or_else(malformed)?;
                    }
                    _ => return Err(io::Error::other("it asks for a way of logging in that is not supported")),
                }
                prove(&plugin, password.as_deref(), &nonce)
            }
            ([MORE_DATA, FAST_PATH_PASSED], AuthPlugin::CachingSha2Password) => continue,
            ([MORE_DATA, SEND_PASSWORD], AuthPlugin::CachingSha2Password) => {
                let mut text = [password.as_deref().unwrap_or_default().as_bytes(), &[0]].concat();
                if !uses_tls && target.socket.is_none() {
                    server.write(&[SEND_PUBLIC_KEY])?;
                    let key = server.read()?;
                    text.iter_mut().zip(nonce.iter().cycle()).for_each(|(byte, mask)| *byte ^= mask);
                    text = mysql_common::crypto::encrypt(&text, key.strip_prefix(&[MORE_DATA]).ok_or_else(malformed)?);
                }
                text
            }
            _ => return Err(malformed()),
        };
        server.write(&answer)?;
    }
}
