//! Hadoop's patterns: `*`, `?`, `[a-c]`, `[^a-c]`, `{a,b/c}`, and `\` before a literal character.

use regex::Regex;

use crate::{Entry, Error, Location, Mounts, Result};

const MAX_PATTERN_BYTES: usize = 64 * 1024;
const MAX_ALTERNATIVES: usize = 10_000;

impl Mounts {
    /// Everything that matches, in order, hidden files included. A plain location gives itself or nothing.
    pub async fn glob(&self, pattern: &Location) -> Result<Vec<Entry>> {
        let invalid = |reason| Error::invalid(pattern, reason);
        let mut found = Vec::new();
        for path in expand_braces(pattern.path()).map_err(invalid)? {
            let segments: Result<Vec<_>, _> = path.split('/').map(Segment::parse).collect();
            found.extend(self.descend(Location::root_of(pattern.file_system()), &segments.map_err(invalid)?).await?);
        }
        found.sort_unstable_by(|left, right| left.location.cmp(&right.location));
        found.dedup_by(|left, right| left.location == right.location);
        Ok(found)
    }

    /// Lists only the folders in which a segment has a wildcard.
    async fn descend(&self, root: Location, segments: &[Segment]) -> Result<Vec<Entry>> {
        let (mut candidates, mut found) = (vec![root], Vec::new());
        for (index, segment) in segments.iter().enumerate() {
            for folder in std::mem::take(&mut candidates) {
                match segment {
                    Segment::Literal(name) => candidates.push(folder.child(name)),
                    Segment::Wildcard(regex) => {
                        let mut children = self.list(&folder).await?;
                        children.retain(|child| regex.is_match(child.location.name()));
                        if index + 1 == segments.len() {
                            found.append(&mut children);
                        }
                        candidates.extend(children.into_iter().filter(|c| c.is_folder).map(|c| c.location));
                    }
                }
            }
        }
        for candidate in candidates {
            found.extend(self.stat(&candidate).await?);
        }
        Ok(found)
    }
}

enum Segment {
    Literal(String),
    Wildcard(Regex),
}

impl Segment {
    fn parse(text: &str) -> Result<Self, String> {
        let (mut literal, mut regex) = (String::new(), String::new());
        let (mut has_wildcard, mut in_set) = (false, false);
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            has_wildcard |= matches!(c, '*' | '?' | '[');
            match (c, in_set) {
                ('*', false) => regex.push_str(".*"),
                ('?', false) => regex.push('.'),
                ('[', false) => {
                    in_set = true;
                    regex.push('[');
                    regex.extend(chars.next_if(|c| matches!(c, '^' | '!')).map(|_| '^'));
                }
                (']' | '-', true) => {
                    in_set = c == '-';
                    regex.push(c);
                }
                _ => {
                    let c = if c == '\\' { chars.next().ok_or("nothing follows a '\\'")? } else { c };
                    literal.push(c);
                    regex.push_str(&regex::escape(c.encode_utf8(&mut [0; 4])));
                }
            }
        }
        if !has_wildcard {
            return Ok(Self::Literal(literal));
        }
        Regex::new(&format!("(?s)^{regex}$")).map(Self::Wildcard).map_err(|_| format!("'{text}' is not a pattern"))
    }
}

/// Every pattern without braces that `pattern` stands for.
fn expand_braces(pattern: &str) -> Result<Vec<String>, String> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(format!("a pattern may have at most {MAX_PATTERN_BYTES} bytes"));
    }
    let (mut done, mut pending) = (Vec::new(), vec![pattern.to_owned()]);
    while let Some(pattern) = pending.pop() {
        let marks = first_group(&pattern)?;
        let (Some(&open), Some(&close)) = (marks.first(), marks.last()) else {
            done.push(pattern);
            continue;
        };
        if done.len() + pending.len() + marks.len() - 1 > MAX_ALTERNATIVES {
            return Err(format!("a pattern may have at most {MAX_ALTERNATIVES} alternatives"));
        }
        let (before, after) = (&pattern[..open], &pattern[close + 1..]);
        pending.extend(marks.windows(2).map(|ends| [before, &pattern[ends[0] + 1..ends[1]], after].concat()));
    }
    Ok(done)
}

/// The offsets of the first `{`, of its own commas and of its `}`; none if there is no brace.
fn first_group(pattern: &str) -> Result<Vec<usize>, String> {
    let (mut marks, mut depth) = (Vec::new(), 0);
    let mut bytes = pattern.bytes().enumerate();
    while let Some((offset, byte)) = bytes.next() {
        if matches!((byte, depth), (b'{', 0) | (b',' | b'}', 1)) {
            marks.push(offset);
        }
        match (byte, depth) {
            (b'\\', _) => _ = bytes.next(),
            (b'{', _) => depth += 1,
            (b'}', 1) => return Ok(marks),
            (b'}', 2..) => depth -= 1,
            _ => {}
        }
    }
    if depth == 0 { Ok(marks) } else { Err("a '{' is not closed".to_owned()) }
}

#[cfg(test)]
mod tests {
    use crate::mounts::tests::Scratch;

    #[tokio::test]
    async fn patterns_match_as_in_hadoop() {
        let files = ["lake/d1/a.log", "lake/d1/_x", "lake/d2/b.log", "lake/d3", "lake/市/[1]"].map(|name| (name, ""));
        let scratch = Scratch::with_files(&files);
        let mounts = scratch.mounts(&[("/m", "@/lake")]).unwrap();
        let explosive = "{a,b}".repeat(14);
        for (pattern, expected) in [
            ("d1", "d1"),
            ("d9", ""),
            ("d*", "d1 d2 d3"),
            ("d?/*", "d1/_x d1/a.log d2/b.log"),
            ("*/b.log", "d2/b.log"),
            ("?", "市"),
            ("d[1-2]", "d1 d2"),
            ("d[^1]", "d2 d3"),
            ("d[!12]", "d3"),
            ("{d1/a,d{2,3}/b,d1/?}.log", "d1/a.log d2/b.log"),
            (r"市/\[1]", "市/[1]"),
            ("d[1", "'d[1' is not a pattern"),
            ("d{1", "a '{' is not closed"),
            (&explosive, "a pattern may have at most 10000 alternatives"),
        ] {
            let found = match mounts.glob(&scratch.location("/m").child(pattern)).await {
                Ok(found) => found.iter().map(|entry| &entry.location.as_str()[3..]).collect::<Vec<_>>().join(" "),
                Err(error) => error.to_string().split_once(": ").unwrap().1.to_owned(),
            };
            assert_eq!(found, expected, "{pattern}");
        }
    }
}
