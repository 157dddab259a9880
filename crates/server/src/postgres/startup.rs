//! From a new socket to a connection that has logged in.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use lakemill_metastore::users::Purpose;
use pgwire::api::auth::protocol_negotiation;
use pgwire::api::{ClientInfo, PgWireConnectionState};
use pgwire::messages::startup::{Authentication, BackendKeyData, ParameterStatus, SecretKey};
use pgwire::messages::{PgWireBackendMessage as Answer, PgWireFrontendMessage as Question};
use pgwire::tokio::TlsAcceptor;
use pgwire::tokio::server::negotiate_tls;
use tokio::net::TcpStream;

use super::Cancels;
use super::command::SETTINGS;
use super::connection::Connection;
use super::session::Session;
use super::wire::{Limited, Outcome, Wire, refuse};
use crate::accounts::{Credential, TOKEN_PREFIX};
use crate::http::App;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PASSWORD_BYTES: usize = 2048;
const MAX_MESSAGE_BYTES: usize = 32 << 20;

pub(super) async fn greet(
    app: &App,
    socket: TcpStream,
    tls: Option<TlsAcceptor>,
    cancels: Cancels,
    has_room: bool,
) -> Outcome<Connection> {
    let greeting = async {
        let needs_tls = tls.is_some();
        let Some(mut framed) = negotiate_tls::<()>(socket, tls).await? else { refuse!("08P01", "TLS is not set up") };
        let startup = match framed.next().await.transpose()? {
            Some(Question::Startup(startup)) => startup,
            Some(Question::CancelRequest(request)) => {
                let secret = request.secret_key.to_bytes()[..].try_into().map(i32::from_be_bytes);
                secret
                    .ok()
                    .and_then(|secret| cancels.lock().get(&(request.pid, secret)).cloned())
                    .inspect(|running| running.cancel());
                refuse!("57014", "the client asked for a cancel")
            }
            _ => refuse!("08P01", "the client did not begin with a start-up message"),
        };
        protocol_negotiation(&mut framed, &startup).await?;
        framed.set_state(PgWireConnectionState::AuthenticationInProgress);
        let (address, is_secure) = (framed.socket_addr().ip(), framed.is_secure());
        let mut wire = framed.map_codec(|inner| Limited { inner, max_bytes: MAX_PASSWORD_BYTES });
        let logging_in = async {
            match (has_room, is_secure || !needs_tls) {
                (false, _) => refuse!("53300", "the server has too many connections"),
                (_, false) => refuse!("28000", "this server takes only TLS connections; use sslmode=require"),
                _ => log_in(app, &mut wire, &startup.parameters, address).await,
            }
        };
        match logging_in.await {
            Ok(session) => welcome(wire, session, cancels).await,
            Err(failure) => wire.send(failure.answer("FATAL")).await.and(Err(failure)),
        }
    };
    let Ok(greeted) = tokio::time::timeout(LOGIN_TIMEOUT, greeting).await else {
        refuse!("08006", "the login took too long")
    };
    greeted
}

/// An API token serves as the password, and then it alone says who the user is.
async fn log_in(
    app: &App,
    wire: &mut Wire,
    parameters: &BTreeMap<String, String>,
    address: IpAddr,
) -> Outcome<Session> {
    wire.send(Answer::Authentication(Authentication::CleartextPassword)).await?;
    let Some(Question::PasswordMessageFamily(message)) = wire.next().await.transpose()? else {
        refuse!("08P01", "a password is needed")
    };
    let password = message.into_password()?.password;
    let credential = match password.starts_with(TOKEN_PREFIX) {
        true => Credential::token(Purpose::Api, &password),
        false => Credential::Password(
            app.accounts.check_password(parameters.get("user").map_or("", String::as_str), password, address).await?,
        ),
    };
    app.accounts.user_of(&credential)?;
    Session::open(app, credential, parameters).await
}

async fn welcome(mut wire: Wire, session: Session, cancels: Cancels) -> Outcome<Connection> {
    let key = (rand::random_range(1..i32::MAX), rand::random());
    wire.codec_mut().max_bytes = MAX_MESSAGE_BYTES;
    wire.feed(Answer::Authentication(Authentication::Ok)).await?;
    for (name, value) in SETTINGS.iter().copied().chain([("TimeZone", &*session.zone().await)]) {
        wire.feed(Answer::ParameterStatus(ParameterStatus::new(name.to_owned(), value.to_owned()))).await?;
    }
    wire.feed(Answer::BackendKeyData(BackendKeyData::new(key.0, SecretKey::I32(key.1)))).await?;
    Ok(Connection::new(wire, session, cancels, key))
}
