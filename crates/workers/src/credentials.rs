//! One shared secret, from which the server and each worker derive the same certificate authority. Each then signs a
//! certificate of its own, and accepts only those of that authority.

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use ballista_core::extension::EndpointOverrideFn;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use datafusion::error::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use sha2::{Digest, Sha256};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig};

use crate::fault;

const SCHEME: &str = "lakemill://";
const SECRET_FILE: &str = "workers.key";
/// Whoever has the secret is trusted, at whatever address, so all certificates have one name.
const PEER_NAME: &str = "lakemill";
/// What comes before the seed in an Ed25519 key (RFC 8410).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

#[derive(Clone)]
pub struct Secret([u8; 32]);

impl Secret {
    /// Made on first use, readable by its owner alone.
    pub fn of_home(home: &Path) -> std::io::Result<Self> {
        let path = home.join(SECRET_FILE);
        if !path.exists() {
            let mut fresh = tempfile::NamedTempFile::new_in(home)?;
            fresh.write_all(&rand::random::<[u8; 32]>())?;
            fresh.as_file().sync_all()?;
            fresh.persist_noclobber(&path).ok();
        }
        let bytes = std::fs::read(&path)?.try_into();
        bytes.map(Self).map_err(|_| std::io::Error::other(format!("{} is damaged; remove it", path.display())))
    }
}

#[derive(Clone)]
pub struct JoinUrl {
    pub secret: Secret,
    /// `HOST:PORT`.
    pub address: String,
}

impl fmt::Display for JoinUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}@{}", BASE64_URL_SAFE_NO_PAD.encode(self.secret.0), self.address)
    }
}

impl FromStr for JoinUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (secret, address) = text.trim().strip_prefix(SCHEME)?.split_once('@')?;
            let secret = Secret(BASE64_URL_SAFE_NO_PAD.decode(secret).ok()?.try_into().ok()?);
            Some(Self { secret, address: address.to_owned() })
        };
        parse().ok_or("this is not a join URL; `lakemill token --worker` prints one on the server")
    }
}

#[derive(Clone)]
pub(crate) struct Credentials {
    authority: Certificate,
    identity: Identity,
}

impl Credentials {
    /// Plans mean the same only to programs of one version, so no other gets the same authority.
    pub fn new(secret: &Secret) -> Result<Self> {
        let derive = || {
            let seed = Sha256::new_with_prefix(secret.0).chain_update(env!("CARGO_PKG_VERSION")).finalize();
            let mut authority = CertificateParams::default();
            authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            authority.distinguished_name.push(DnType::CommonName, "Lakemill workers");
            let authority =
                CertifiedIssuer::self_signed(authority, KeyPair::try_from([PKCS8_PREFIX, &seed].concat())?)?;
            let key = KeyPair::generate()?;
            let own = CertificateParams::new([PEER_NAME.to_owned()])?.signed_by(&key, &authority)?;
            let identity = Identity::from_pem(own.pem(), key.serialize_pem());
            Ok::<_, rcgen::Error>(Self { authority: Certificate::from_pem(authority.pem()), identity })
        };
        derive().map_err(fault)
    }

    pub fn server(&self) -> Result<Server> {
        // Two providers are linked, and then rustls chooses neither.
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let tls = ServerTlsConfig::new().identity(self.identity.clone()).client_ca_root(self.authority.clone());
        Server::builder().tls_config(tls.timeout(std::time::Duration::from_secs(10))).map_err(fault)
    }

    pub fn endpoint(&self, address: &str) -> Result<Endpoint> {
        let tls = ClientTlsConfig::new().identity(self.identity.clone()).ca_certificate(self.authority.clone());
        let endpoint = Endpoint::from_shared(format!("https://{address}")).map_err(fault)?;
        // Without pings, a machine that has lost power would be waited for without end.
        let endpoint =
            endpoint.connect_timeout(crate::roster::SILENCE).http2_keep_alive_interval(crate::roster::SILENCE);
        endpoint.http2_adaptive_window(true).tls_config(tls.domain_name(PEER_NAME)).map_err(fault)
    }

    /// For the connections that Ballista makes, which it begins with `http://`.
    pub fn for_ballista(&self) -> EndpointOverrideFn {
        let own = self.clone();
        Arc::new(move |plain| Ok(own.endpoint(plain.uri().authority().map_or("", |address| address.as_str()))?))
    }
}
