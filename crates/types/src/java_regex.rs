//! Java's regular expressions, rewritten in the syntax of `fancy_regex`.

use std::str::Chars;

use fancy_regex::Regex;

/// Java's classes, which are ASCII unless the `U` flag is set. One letter is an escape such as `\d`;
/// a longer name goes in `\p{…}`.
const CLASSES: &[(&str, &str)] = &[
    ("d", "0-9"),
    ("w", "0-9A-Za-z_"),
    ("s", r"\x09-\x0D\x20"),
    ("h", r"\x09\x20\xA0\x{1680}\x{180E}\x{2000}-\x{200A}\x{202F}\x{205F}\x{3000}"),
    ("v", r"\x0A-\x0D\x85\x{2028}\x{2029}"),
    ("ASCII", r"\x00-\x7F"),
    ("Alnum", "0-9A-Za-z"),
    ("Alpha", "A-Za-z"),
    ("Blank", r"\x09\x20"),
    ("Cntrl", r"\x00-\x1F\x7F"),
    ("Digit", "0-9"),
    ("Graph", r"\x21-\x7E"),
    ("Lower", "a-z"),
    ("Print", r"\x20-\x7E"),
    ("Punct", r"\x21-\x2F\x3A-\x40\x5B-\x60\x7B-\x7E"),
    ("Space", r"\x09-\x0D\x20"),
    ("Upper", "A-Z"),
    ("XDigit", "0-9A-Fa-f"),
    ("javaLowerCase", r"\p{Lowercase}"),
    ("javaUpperCase", r"\p{Uppercase}"),
    ("javaWhitespace", r"\p{White_Space}"),
    ("InCJKUnifiedIdeographs", r"\x{4E00}-\x{9FFF}"),
    ("InCJK_UNIFIED_IDEOGRAPHS", r"\x{4E00}-\x{9FFF}"),
];

const END_OF_LAST_LINE: &str = r"(?=\r?\n?\z)";
const NOT_A_LINE_END: &str = r"[^\n\r\x85\x{2028}\x{2029}]";

/// The error is a whole message, which quotes the pattern.
pub fn java_regex(pattern: &str) -> Result<Regex, String> {
    let translator = Translator { rest: pattern.chars(), out: String::new(), flags: String::new(), outer: Vec::new() };
    translator
        .run()
        .and_then(|translated| Regex::new(&translated).map_err(|error| error.to_string()))
        .map_err(|reason| format!("invalid regular expression '{pattern}': {reason}"))
}

struct Translator<'a> {
    rest: Chars<'a>,
    out: String,
    /// The letters of the flags that are on.
    flags: String,
    /// The flags to restore when each open group ends.
    outer: Vec<String>,
}

impl<'a> Translator<'a> {
    fn run(mut self) -> Result<String, String> {
        let mut class_depth = 0;
        while let Some(c) = self.rest.next() {
            match c {
                '\\' => self.escape()?,
                '[' => {
                    class_depth += 1;
                    let negated = self.eat("^");
                    self.out.push_str(if negated { "[^" } else { "[" });
                    if self.eat("]") {
                        self.literal(']');
                    }
                }
                ']' if class_depth > 0 => {
                    class_depth -= 1;
                    self.out.push(']');
                }
                // In a class these would start `[:name:]`, `~~` and `--`, which Java does not have.
                ':' | '~' if class_depth > 0 => self.literal(c),
                '-' if class_depth > 0 && self.out.ends_with(['-', '[', ']']) => self.literal(c),
                _ if class_depth > 0 => self.out.push(c),
                '(' => self.open_group(),
                ')' => {
                    self.flags = self.outer.pop().ok_or("unmatched ')'")?;
                    self.out.push(')');
                }
                '.' if !self.flags.contains(['s', 'd']) => self.out.push_str(NOT_A_LINE_END),
                '$' if !self.flags.contains('m') => self.out.push_str(END_OF_LAST_LINE),
                _ => self.out.push(c),
            }
        }
        Ok(self.out)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.as_str().strip_prefix(prefix).map(|rest| self.rest = rest.chars()).is_some()
    }

    fn until(&mut self, end: &str) -> &'a str {
        let (inside, rest) = self.rest.as_str().split_once(end).unwrap_or((self.rest.as_str(), ""));
        self.rest = rest.chars();
        inside
    }

    fn literal(&mut self, c: char) {
        match c.is_alphanumeric() {
            true => self.out.push(c),
            false => self.out.push_str(&format!("\\x{{{:X}}}", u32::from(c))),
        }
    }

    /// Follows `(?flags)` and `(?flags:`, and leaves out the flags that mean something else in Rust.
    fn open_group(&mut self) {
        let after = self.rest.as_str().strip_prefix('?').unwrap_or_default();
        let rest = after.trim_start_matches(['i', 'd', 'm', 's', 'u', 'x', 'U', '-']);
        let (letters, is_group) = (&after[..after.len() - rest.len()], !rest.starts_with(')'));
        if is_group {
            self.outer.push(self.flags.clone());
        }
        if !rest.starts_with([':', ')']) {
            return self.out.push('(');
        }
        self.rest = rest[1..].chars();
        let (on, off) = letters.split_once('-').unwrap_or((letters, ""));
        self.flags.push_str(on);
        self.flags.retain(|flag| !off.contains(flag));
        let shared = letters.replace(['d', 'u', 'U'], "");
        match shared.trim_end_matches('-') {
            "" if !is_group => {}
            shared => self.out.extend(["(?", shared, &rest[..1]]),
        }
    }

    fn escape(&mut self) -> Result<(), String> {
        match self.rest.next().ok_or("it ends in a backslash")? {
            'Q' => self.until("\\E").chars().for_each(|c| self.literal(c)),
            'u' => self.utf16()?,
            '0' => self.octal()?,
            'c' => {
                let letter = self.rest.next().and_then(|c| u8::try_from(c).ok()).ok_or("\\c needs a letter")?;
                self.literal(char::from(letter ^ 64));
            }
            'e' => self.literal('\x1b'),
            'R' => self.out.push_str(r"(?:\r\n|[\x0A-\x0D\x85\x{2028}\x{2029}])"),
            'Z' => self.out.push_str(END_OF_LAST_LINE),
            c @ ('p' | 'P') if self.eat("{") => {
                let name = self.until("}");
                if !self.class(name, c == 'P') {
                    self.out.push_str(&format!("\\{c}{{{}}}", name.strip_prefix("Is").unwrap_or(name)));
                }
            }
            c if c.is_ascii_alphanumeric() => {
                let is_unicode = self.flags.contains('U') && "dDsSwW".contains(c);
                if is_unicode || !self.class(&c.to_lowercase().to_string(), c.is_uppercase()) {
                    self.out.extend(['\\', c]);
                }
            }
            c => self.literal(c),
        }
        Ok(())
    }

    /// Writes a class from the table, if it is there.
    fn class(&mut self, name: &str, negated: bool) -> bool {
        let found = CLASSES.iter().find(|(known, _)| *known == name);
        found.map(|(_, members)| self.out.extend([if negated { "[^" } else { "[" }, members, "]"])).is_some()
    }

    fn octal(&mut self) -> Result<(), String> {
        let rest = self.rest.as_str();
        let number = |length| Some((u8::from_str_radix(rest.get(..length)?, 8).ok()?, length));
        let (code, length) = (1..=3).rev().find_map(number).ok_or("\\0 needs octal digits")?;
        self.rest = rest[length..].chars();
        self.literal(code.into());
        Ok(())
    }

    fn utf16(&mut self) -> Result<(), String> {
        let mut units = vec![self.code_unit()?];
        if (0xD800..0xDC00).contains(&units[0]) && self.rest.as_str().starts_with("\\u") {
            self.eat("\\u");
            units.push(self.code_unit()?);
        }
        for decoded in char::decode_utf16(units) {
            // No string holds half of a surrogate pair; this noncharacter keeps a range of them valid.
            self.literal(decoded.unwrap_or('\u{FFFF}'));
        }
        Ok(())
    }

    fn code_unit(&mut self) -> Result<u16, String> {
        let digits: String = self.rest.by_ref().take(4).collect();
        let unit = u16::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 4);
        unit.ok_or_else(|| "\\u needs four hexadecimal digits".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_java_finds() {
        for (pattern, text, found) in [
            (r"\d+", "４２ 17", "17"),
            (r"(?U)\d+", "４２ 17", "４２"),
            (r"\w+", "订单no_7", "no_7"),
            (r"[^\W\d]+", "9ab9", "ab"),
            (r"[\w-.]+", " a-b.c ", "a-b.c"),
            (r"\S+", " a\u{3000}b ", "a\u{3000}b"),
            (r"[\u4E00-\u9FA5]+", "a仓库b", "仓库"),
            (r"[\uD83C\uDC00-\uD83E\uDFFF]", "ok😀", "😀"),
            (r"\Q1+(1)\E+", "1+(1))", "1+(1))"),
            (r"\p{Punct}+\P{Alpha}", "a，!~1", "!~1"),
            (r"\p{IsHan}\pL", "a库b", "库b"),
            (r"\<\_\：\>]}", "<_：>]}", "<_：>]}"),
            (r"[[:x:]]+", "a:x", ":x"),
            (r"[]~~]+", "a~]", "~]"),
            (r"[a-z&&[^aeiou]]+", "aebcd", "bcd"),
            (r"\011\cA\x41", "\t\x01A", "\t\x01A"),
            (r"(?<=(?<q>['#])).*?(?=\k<q>)", "#a'b#", "a'b"),
            (r"(a)\1++", "aaa", "aaa"),
            (r".+", "a\rb", "a"),
            (r"(?s:.+)b.*", "a\nb\nc", "a\nb"),
            (r"(?iu)É(?-i)a", "éAéa", "éa"),
            (r"b$", "ab\n", "b"),
            (r"(?m)a$", "a\nb", "a"),
        ] {
            let regex = java_regex(pattern).unwrap();
            assert_eq!(regex.find(text).unwrap().map(|found| found.as_str()), Some(found), "{pattern}");
        }
    }

    #[test]
    fn errors_quote_the_pattern() {
        for pattern in ["(a", "a)", "[a", "a\\", r"\u12", r"\p{Nothing}"] {
            assert!(java_regex(pattern).unwrap_err().contains(pattern), "{pattern}");
        }
    }
}
