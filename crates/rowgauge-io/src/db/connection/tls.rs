//! A TLS client that checks as much as `sslmode` asks.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::db::url::{Server, Tls};
use crate::error::{Error, Result};

fn unreadable(what: &str, file: &Path, cause: impl Display) -> Error {
    Error::input(format!("cannot read the {what} {}: {cause}", file.display()))
}

fn certificates(what: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|found| if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) })
        .map_err(|error| unreadable(what, file, error))
}

/// The pair is left for the server to check, since rustls cannot parse the version 1 certificates that openssl makes.
fn identity(certificate: &Path, key_file: &Path, provider: &crypto::CryptoProvider) -> Result<SingleCertAndKey> {
    let chain = certificates("client certificate", certificate)?;
    let key = PrivateKeyDer::from_pem_file(key_file).map_err(|error| match error {
        pem::Error::NoItemsFound => unreadable("client key", key_file, "it holds no PEM key without a passphrase"),
        other => unreadable("client key", key_file, other),
    })?;
    let key = provider.key_provider.load_private_key(key).map_err(|error| unreadable("client key", key_file, error))?;
    Ok(CertifiedKey::new(chain, key).into())
}

pub fn provider() -> Arc<crypto::CryptoProvider> {
    #[allow(deprecated, reason = "the alternative, aws-lc, is a far heavier build")]
    Arc::new(crypto::ring::default_provider())
}

pub fn client_config(server: &Server) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    if server.tls.verifies() {
        roots.add_parsable_certificates(match server.own_ca() {
            Some(file) => certificates("CA file", file)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
    }
    let provider = provider();
    let verifier = Verifier { mode: server.tls, roots, algorithms: provider.signature_verification_algorithms };
    let identity =
        server.client_identity().map(|(certificate, key)| identity(certificate, key, &provider)).transpose()?;
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(match identity {
        Some(identity) => config.with_client_cert_resolver(Arc::new(identity)),
        None => config.with_no_client_auth(),
    })
}

#[derive(Debug)]
struct Verifier {
    mode: Tls,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

type Checked<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        if self.mode.verifies() {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if self.mode == Tls::VerifyFull {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        by: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        crypto::verify_tls12_signature(message, by, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        by: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        crypto::verify_tls13_signature(message, by, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
