//! Ctrl-C.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// The status of a process that SIGINT ended.
const INTERRUPTED: i32 = 130;

/// Cancels its token on Ctrl-C, for as long as it lives. A second Ctrl-C ends the process, which loses nothing
/// that was committed.
pub struct Interrupt {
    pub token: CancellationToken,
    _watching: tokio_util::sync::DropGuard,
}

impl Interrupt {
    pub fn watch() -> std::io::Result<Self> {
        let (token, done) = (CancellationToken::new(), CancellationToken::new());
        let (cancel, watching) = (token.clone(), done.clone().drop_guard());
        // On a thread of its own, since a query may keep all of the runtime's busy.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut presses = {
            let _inside = runtime.enter();
            signal(SignalKind::interrupt())?
        };
        std::thread::spawn(move || {
            runtime.block_on(done.run_until_cancelled(async {
                presses.recv().await;
                cancel.cancel();
                presses.recv().await;
                std::process::exit(INTERRUPTED)
            }))
        });
        Ok(Self { token, _watching: watching })
    }
}
