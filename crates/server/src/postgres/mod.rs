//! The PostgreSQL wire protocol.
//!
//! pgwire supplies the messages and the TLS negotiation. Its handlers hold a whole script's results before sending
//! any, and cannot cancel while rows stream, so the conversation itself is in `connection`.
//! Names, strings and parameters are read by PostgreSQL's rules; the rest of a statement is Lakemill's SQL.

mod absent;
mod catalog;
mod command;
mod connection;
mod lexer;
mod parameters;
mod rows;
mod session;
mod startup;
mod wire;

use std::collections::HashMap;
use std::net::TcpListener;
use std::sync::Arc;

use parking_lot::Mutex;
use pgwire::tokio::TlsAcceptor;
use rustls::ServerConfig;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::Result;
use crate::http::App;
use crate::serve::rest_after;

const MAX_CONNECTIONS: usize = 1000;

/// What each connection is running, by the key with which its client may cancel it.
type Cancels = Arc<Mutex<HashMap<(i32, i32), CancellationToken>>>;

pub(crate) async fn serve(app: App, listener: TcpListener, tls: Option<ServerConfig>) -> Result<()> {
    let tls = tls.map(|mut config| {
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        TlsAcceptor::from(Arc::new(config))
    });
    let (listener, cancels) = (tokio::net::TcpListener::from_std(listener)?, Cancels::default());
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let (socket, address) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                rest_after(error).await;
                continue;
            }
        };
        let (app, tls, cancels, place) =
            (Arc::clone(&app), tls.clone(), Arc::clone(&cancels), Arc::clone(&places).try_acquire_owned());
        tokio::spawn(async move {
            let serving = async { startup::greet(&app, socket, tls, cancels, place.is_ok()).await?.serve().await };
            if let Err(failure) = serving.await {
                tracing::debug!(%address, error = failure.message, "a PostgreSQL connection ended");
            }
            drop(place);
        });
    }
}
