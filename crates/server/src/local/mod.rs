//! How a command line hands its work to the home's server: over a Unix socket that only the server's own
//! account can reach. One connection is one session, so a client that dies leaves nothing running.

mod protocol;
mod remote;
mod socket;

use std::path::{Path, PathBuf};

pub use remote::Remote;
pub(crate) use socket::Socket;

fn socket_path(home: &Path) -> PathBuf {
    home.join("server").join("socket")
}
