use super::*;
use crate::FORMAT_VERSION;

#[test]
fn a_newer_format_is_refused() {
    let fixture = Fixture::new();
    let path = fixture.folder.path().join("metastore.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", FORMAT_VERSION as i64 + 1).unwrap();
    std::assert_matches!(Metastore::open(&path).err(), Some(Error::TooNew { .. }));
}

#[test]
fn first_uses_may_meet() {
    let folder = TempDir::new().unwrap();
    let open = || Metastore::open(&folder.path().join("metastore.db")).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..8 {
            scope.spawn(move || open().write(|writer| writer.queue_effect(&thread)).unwrap());
        }
    });
    assert_eq!(open().read().unwrap().pending_effects::<i32>().unwrap().len(), 8);
}

#[test]
fn the_log_stays_short_under_processes_of_one_commit_each() {
    let folder = TempDir::new().unwrap();
    for _ in 0..40 {
        let store = Metastore::open(&folder.path().join("metastore.db")).unwrap();
        store.write(|writer| writer.queue_effect(&"x".repeat(100_000))).unwrap();
    }
    assert!(std::fs::metadata(folder.path().join("metastore.db-wal")).unwrap().len() < 2 << 20);
}
