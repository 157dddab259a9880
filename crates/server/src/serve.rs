//! Starting a server: its lock, its listeners and its scheduler.

use std::fs::{File, TryLockError};
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::ServiceExt;
use axum_server::tls_rustls::RustlsConfig;
use hyper_util::rt::TokioTimer;
use lakemill_engine::Engine;
use lakemill_metastore::users::{OWNER, Role};
use lakemill_syntax::STACK_BYTES;
use lakemill_workers::{JoinUrl, Secret};
use lakemill_workflows::{Driver, Scheduler};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::error::{Kind, fail};
use crate::http::{App, Shared};
use crate::views::Changes;
use crate::{Error, Result, Services, http, local, postgres};

const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
const CHORES_EVERY: Duration = Duration::from_secs(1);

/// Among the locks: where the last server that took workers listened for them.
const WORKERS_ADDRESS: &str = "workers";

pub struct Listeners {
    pub http: String,
    pub postgres: Option<String>,
    /// Always behind TLS of its own.
    pub workers: Option<String>,
    pub tls: Option<Tls>,
    /// Whether passwords and data may cross a network unencrypted, as behind a proxy that has the TLS.
    pub allow_plaintext: bool,
}

/// PEM files.
pub struct Tls {
    pub certificates: PathBuf,
    pub key: PathBuf,
}

/// A server that holds its home and its ports, and does not answer yet.
pub struct Server {
    app: App,
    http: TcpListener,
    postgres: Option<TcpListener>,
    workers: Option<TcpListener>,
    socket: local::Socket,
    tls: Option<ServerConfig>,
    _lock: File,
}

impl Server {
    pub fn bind(engine: Arc<Engine>, listeners: &Listeners) -> Result<Self> {
        let (home, folder) = (engine.warehouse().home().to_owned(), engine.warehouse().lock_folder());
        let lock = std::fs::create_dir_all(&folder).and_then(|()| File::create(folder.join("server")))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => fail!(Conflict: "a server is already running on {}", home.display()),
            outcome => outcome.map_err(std::io::Error::from)?,
        }
        let tls = listeners.tls.as_ref().map(Tls::load).transpose()?;
        let bind = |address: &String| {
            TcpListener::bind(address)
                .map_err(|error| Error::new(Kind::Invalid, format!("cannot listen on {address}: {error}")))
        };
        let workers = listeners.workers.as_ref().map(bind).transpose()?;
        if let Some(listener) = &workers {
            std::fs::write(folder.join(WORKERS_ADDRESS), listener.local_addr()?.to_string())?;
        }
        let listen = |address: &String| {
            let listener = bind(address)?;
            if !listener.local_addr()?.ip().is_loopback() && tls.is_none() && !listeners.allow_plaintext {
                fail!(Invalid: "passwords would reach {address} unencrypted; give --tls-cert and --tls-key, or --allow-plaintext");
            }
            Ok(listener.set_nonblocking(true).map(|()| listener)?)
        };
        let (http, postgres) = (listen(&listeners.http)?, listeners.postgres.as_ref().map(listen).transpose()?);
        let app = Arc::new(Shared::new(Services::new(engine, true), tls.is_some()));
        Ok(Self { app, http, postgres, workers, socket: local::Socket::bind(&home)?, tls, _lock: lock })
    }

    pub fn url(&self) -> Result<String> {
        Ok(format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.http.local_addr()?))
    }

    pub fn postgres_address(&self) -> Option<SocketAddr> {
        self.postgres.as_ref()?.local_addr().ok()
    }

    /// A link that signs the owner in, for as long as no administrator has a password.
    pub fn first_link(&self) -> Result<Option<String>> {
        let users = self.app.services.metastore().read()?.users()?;
        if users.iter().any(|user| user.role == Role::Administrator && user.password_hash.is_some()) {
            return Ok(None);
        }
        Ok(Some(self.url()? + &self.app.accounts.sign_in_path(OWNER)?))
    }

    /// Returns only if something that it cannot do without has failed. Dropping it is as safe as a kill.
    pub async fn run(self, studio: crate::Studio) -> Result<()> {
        let Self { app, http, postgres, workers, socket, tls, _lock } = self;
        if let Some(listener) = workers {
            app.services.engine.accept_workers(listener).await?;
        }
        // The scheduler waits on the metastore's lock and on the disk, so it gets threads of its own.
        let scheduling = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .worker_threads(2)
            .thread_name("scheduler")
            .thread_stack_size(STACK_BYTES)
            .build()?;
        let scheduling = std::mem::ManuallyDrop::new(scheduling);
        let scheduler = scheduling.spawn(Scheduler::new(app.services.workspace.clone(), Driver::Server).serve());
        let postgres = async {
            match postgres {
                Some(listener) => postgres::serve(Arc::clone(&app), listener, tls.clone()).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            ended = serve_http(Arc::clone(&app), http, tls.clone(), studio) => ended,
            ended = postgres => ended,
            ended = socket.serve(app.services.clone()) => ended,
            ended = do_chores(&app) => ended,
            ended = scheduler => Ok(ended?),
        }
    }
}

/// What a worker needs to join the home's server.
pub fn join_url(engine: &Engine) -> Result<JoinUrl> {
    let saved = std::fs::read_to_string(engine.warehouse().lock_folder().join(WORKERS_ADDRESS)).ok();
    let Some(listening) = saved.and_then(|text| text.parse::<SocketAddr>().ok()) else {
        fail!(Invalid: "start the server with --workers HOST:PORT first");
    };
    let address = match sysinfo::System::host_name().ok().filter(|_| listening.ip().is_unspecified()) {
        Some(host) => format!("{host}:{}", listening.port()),
        None => listening.to_string(),
    };
    Ok(JoinUrl { secret: Secret::of_home(engine.warehouse().home())?, address })
}

async fn serve_http(app: App, listener: TcpListener, tls: Option<ServerConfig>, studio: crate::Studio) -> Result<()> {
    let service = http::service(app, studio).into_make_service_with_connect_info::<SocketAddr>();
    let mut server = axum_server::from_tcp(listener)?.acceptor(axum_server::accept::NoDelayAcceptor::new());
    server.http_builder().http1().writev(false).timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let Some(mut tls) = tls else { return Ok(server.serve(service).await?) };
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let acceptor = axum_server::tls_rustls::RustlsAcceptor::new(RustlsConfig::from_config(Arc::new(tls)));
    Ok(server.map(|plain| acceptor.clone().acceptor(plain)).serve(service).await?)
}

async fn do_chores(app: &App) -> Result<()> {
    let (mut changes, mut streams) = (Changes::new(app.services.metastore())?, crate::streams::Readers::default());
    let engine = Arc::clone(&app.services.engine);
    tokio::spawn(async move {
        engine.load_online_rows().await.inspect_err(|error| tracing::error!(%error, "the online rows cannot be read"))
    });
    loop {
        let following = streams.follow_catalog(&app.services.engine);
        tokio::time::sleep(CHORES_EVERY).await;
        app.services.engine.forget_stale_deployments();
        app.forget_idle_clients();
        match following.and_then(|()| app.services.clusters.states()).and_then(|_| changes.take()) {
            Ok(runs) => runs
                .iter()
                .filter(|run| run.state.has_ended())
                .for_each(|run| app.metrics.count_ended_run(&run.workflow, run.state)),
            Err(error) => tracing::error!(%error, "the metastore cannot be read"),
        }
    }
}

impl Tls {
    fn load(&self) -> Result<ServerConfig> {
        let unreadable = |path: &PathBuf, error| {
            Error::new(Kind::Invalid, format!("cannot read {} as PEM: {error}", path.display()))
        };
        let chain = CertificateDer::pem_file_iter(&self.certificates).and_then(Iterator::collect);
        let chain = chain.map_err(|error| unreadable(&self.certificates, error))?;
        let key = PrivateKeyDer::from_pem_file(&self.key).map_err(|error| unreadable(&self.key, error))?;
        let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let config = builder
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        config.map_err(|error| Error::new(Kind::Invalid, format!("cannot use the TLS certificate and key: {error}")))
    }
}

/// Running out of file descriptors passes, so a listener outlasts its errors.
pub(crate) async fn rest_after(error: std::io::Error) {
    tracing::error!(%error, "cannot accept a connection");
    tokio::time::sleep(Duration::from_millis(200)).await;
}
