//! Work on a file's pieces, on several threads.

use parking_lot::Mutex;

/// The results in the pieces' order, or the error of the earliest piece that fails.
pub(crate) fn map<P, T: Send, E: Send>(
    threads: usize,
    pieces: impl Iterator<Item = P> + Send,
    work: impl Fn(usize, P) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let (pieces, results) = (Mutex::new(Some(pieces.enumerate())), Mutex::new(Vec::new()));
    let next = || pieces.lock().as_mut()?.next();
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while let Some((number, piece)) = next() {
                    let result = work(number, piece);
                    if result.is_err() {
                        pieces.lock().take();
                    }
                    results.lock().push((number, result));
                }
            });
        }
    });
    let mut results = results.into_inner();
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}
