//! Many paths from one pass over a document.

use std::sync::atomic::{AtomicU64, Ordering};

use lakemill_types::views::Views;

use super::path::{self, Found, Step};
use super::render;
use super::scanner::Scanner;

/// Deeper keys are followed afterwards, which keeps the recursion here shallow.
const MAX_TREE_DEPTH: usize = 16;

/// The paths' leading keys, as a tree.
#[derive(Default)]
struct Node {
    members: Vec<(String, Node)>,
    /// The paths that need this value's text whatever it is.
    ending: Vec<usize>,
    /// The paths that go on to `members`.
    passing: Vec<usize>,
}

pub(super) struct Extractor {
    number: u64,
    paths: Vec<Vec<Step>>,
    root: Node,
}

/// A value's bytes in the document, and how many of a path's steps led to it.
#[derive(Clone, Copy)]
struct Place {
    start: usize,
    end: usize,
    depth: usize,
    /// Whether it is printed as it stands, but for any quotes.
    is_plain: bool,
}

#[derive(Default)]
pub(super) struct Scratch {
    places: Vec<Option<Place>>,
    text: String,
    keys: KnownKeys,
}

/// The lines of a log mostly have the same keys in the same order, so the last line's are tried first.
#[derive(Default)]
struct KnownKeys {
    extractor: u64,
    all: Vec<KnownKey>,
    next: usize,
}

#[derive(Clone, Copy, Default)]
struct KnownKey {
    /// The address of the node whose object it was in.
    node: usize,
    /// Its text through the colon, and which of the 16 bytes that is.
    bytes: u128,
    mask: u128,
    length: usize,
    member: Option<usize>,
}

impl KnownKeys {
    const MOST: usize = 256;

    /// Moves past a key, and says which of the node's members it is.
    #[inline(always)]
    fn read(&mut self, node: &Node, scanner: &mut Scanner) -> Option<Option<usize>> {
        let (address, bytes, position) = (std::ptr::from_ref(node).addr(), scanner.next_bytes(), self.next);
        self.next += 1;
        if let (Some(known), Some(bytes)) = (self.all.get(position), bytes)
            && known.node == address
            && bytes & known.mask == known.bytes
        {
            scanner.at += known.length;
            return Some(known.member);
        }
        let (start, key) = (scanner.at, scanner.key()?);
        let (member, length) = (node.members.iter().position(|(known, _)| key.is(known)), scanner.at - start);
        if let Some(bytes) = bytes.filter(|_| length <= 16 && position < Self::MOST) {
            let mask = u128::MAX >> (128 - 8 * length);
            self.all.resize(self.all.len().max(position + 1), KnownKey::default());
            self.all[position] = KnownKey { node: address, bytes: bytes & mask, mask, length, member };
        }
        Some(member)
    }
}

impl Extractor {
    pub fn new<'p>(written: impl IntoIterator<Item = &'p str>) -> Self {
        let (mut root, mut paths) = (Node::default(), Vec::new());
        for (number, steps) in written.into_iter().map(path::steps).enumerate() {
            if let Some(steps) = &steps {
                let mut node = &mut root;
                for step in steps.iter().take(MAX_TREE_DEPTH) {
                    let Step::Key(key) = step else { break };
                    node.passing.push(number);
                    let at = node.members.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
                        node.members.push((key.clone(), Node::default()));
                        node.members.len() - 1
                    });
                    node = &mut node.members[at].1;
                }
                node.ending.push(number);
            }
            paths.push(steps.unwrap_or_default());
        }
        static MADE: AtomicU64 = AtomicU64::new(1);
        Self { number: MADE.fetch_add(1, Ordering::Relaxed), paths, root }
    }

    /// Appends a value for each path. A malformed document gives NULL for all.
    pub fn extract(&self, json: Option<&str>, scratch: &mut Scratch, results: &mut [Views]) {
        let Scratch { places, text, keys } = scratch;
        // An address says nothing of another extractor's nodes.
        if std::mem::replace(&mut keys.extractor, self.number) != self.number {
            keys.all.clear();
        }
        keys.next = 0;
        places.clear();
        places.resize(self.paths.len(), None);
        let json = json.filter(|json| self.root.visit(&mut Scanner::new(json), 0, places, keys).is_some());
        for ((steps, place), result) in self.paths.iter().zip(places).zip(results) {
            if let (Some(json), Some(Place { start, end, depth, is_plain: true })) = (json, *place)
                && depth == steps.len()
            {
                let quote = usize::from(json.as_bytes()[start] == b'"');
                result.push_from(&json[start + quote..end - quote], json.as_bytes());
                continue;
            }
            let found = json.zip(*place).and_then(|(json, Place { start, end, depth, .. })| match &steps[depth..] {
                [] => Some(Found::One(&json[start..end])),
                rest => path::follow(&json[start..end], rest),
            });
            match found {
                None => result.push_option(None),
                Some(Found::One(value)) => result.push_option(render::value(value, text)),
                Some(Found::Many(all)) => result.push_option(render::value(&format!("[{}]", all.join(",")), text)),
            }
        }
    }
}

impl Node {
    /// `None` if the text is malformed.
    #[inline(always)]
    fn visit(
        &self,
        scanner: &mut Scanner,
        depth: usize,
        places: &mut [Option<Place>],
        keys: &mut KnownKeys,
    ) -> Option<()> {
        let first = scanner.peek()?;
        let start = scanner.at;
        let is_plain = match first == b'{' && !self.members.is_empty() {
            true => self.visit_members(scanner, depth, places, keys).map(|()| false)?,
            false => scanner.pass(depth)?,
        };
        let place = Some(Place { start, end: scanner.at, depth, is_plain });
        self.ending.iter().for_each(|path| places[*path] = place);
        if first == b'[' {
            self.passing.iter().for_each(|path| places[*path] = place);
        }
        Some(())
    }

    fn visit_members(
        &self,
        scanner: &mut Scanner,
        depth: usize,
        places: &mut [Option<Place>],
        keys: &mut KnownKeys,
    ) -> Option<()> {
        scanner.raw_members(|scanner| match keys.read(self, scanner)? {
            Some(member) => self.members[member].1.visit(scanner, depth + 1, places, keys),
            None => scanner.skip(depth),
        })
    }
}
