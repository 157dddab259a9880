//! Text to tokens, spelled Hive's way and checked against the limits.

use sqlparser::keywords::Keyword;
use sqlparser::parser::ParserError;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Word};

use crate::Error;
use crate::dialect::Lakemill;
use crate::error::{Parsed, error_at};

const MAX_STATEMENT_BYTES: usize = 16 << 20;
pub(crate) const MAX_NESTING: usize = 200;
/// A bound on the height of an expression's tree, which every later pass walks by recursion.
const MAX_OPERATORS: usize = 5000;
/// DataFusion plans a chain of these in quadratic time.
const MAX_ARITHMETIC: usize = 1000;

/// All other words are plain names to sqlparser, so that `user`, `value` or `date` can name a column.
#[rustfmt::skip]
const EXPRESSION_KEYWORDS: &[Keyword] = {
    use Keyword::*;
    &[
        ALL, AND, ANY, ASC, BETWEEN, BOTH, BY, CASE, CURRENT, DESC, DISTINCT, ELSE, END, ESCAPE, FALSE, FILTER, FIRST,
        FOLLOWING, FOR, FROM, GROUP, GROUPS, IGNORE, ILIKE, IN, IS, LAST, LEADING, LIKE, NOT, NULL, NULLS, OR, ORDER,
        PARTITION, PRECEDING, RANGE, REGEXP, RESPECT, RLIKE, ROW, ROWS, THEN, TRAILING, TRUE, UNBOUNDED, UNKNOWN,
        WHEN, WHERE, WITHIN,
    ]
};
/// Functions with a syntax of their own: keywords only before a `(`.
const CALL_KEYWORDS: &[Keyword] =
    &[Keyword::EXTRACT, Keyword::POSITION, Keyword::SUBSTR, Keyword::SUBSTRING, Keyword::TRIM];

pub(crate) fn check_length(text: &str) -> Result<(), Error> {
    if text.len() <= MAX_STATEMENT_BYTES {
        return Ok(());
    }
    Err(Error { message: format!("a statement may be at most {} MB long", MAX_STATEMENT_BYTES >> 20), position: None })
}

pub(crate) fn tokenize(text: &str) -> Parsed<Vec<TokenWithSpan>> {
    let raw = Tokenizer::new(&Lakemill, text).with_unescape(false).tokenize_with_location();
    let raw = raw.map_err(ParserError::from)?.into_iter();
    let mut raw = raw.filter(|token| !matches!(token.token, Token::Whitespace(_))).peekable();
    let (mut tokens, mut placeholders) = (Vec::<TokenWithSpan>::new(), 0);
    while let Some(TokenWithSpan { token, span }) = raw.next() {
        let previous = tokens.last_mut().map(|token| &mut token.token);
        let token = match (token, previous) {
            (Token::SingleQuotedString(text), previous) => match text_token(unescape(&text, '\''), previous) {
                Some(token) => token,
                None => continue,
            },
            (Token::DoubleQuotedString(text), previous) => match text_token(unescape(&text, '"'), previous) {
                Some(token) => token,
                None => continue,
            },
            (Token::Word(word), _) if word.quote_style.is_some() => name_token(word.value.replace("``", "`")),
            (Token::Word(word), Some(Token::Period)) => name_token(word.value),
            (Token::Word(word), _) if is_suffixed_number(&word.value) => Token::Number(word.value, false),
            (Token::Word(word), _) => {
                Token::Word(Word { keyword: keyword_of(&word, raw.peek().map(|token| &token.token)), ..word })
            }
            (Token::Placeholder(mark), _) if mark == "?" => {
                placeholders += 1;
                Token::Placeholder(format!("?{placeholders}"))
            }
            // Hive has no such operator, and nested types end in it.
            (Token::ShiftRight, _) => {
                tokens.push(TokenWithSpan::new(Token::Gt, span));
                Token::Gt
            }
            (Token::Char(c), _) if !c.is_ascii() => {
                return error_at(span.start, format!("`{c}` (U+{:04X}) is not SQL's punctuation", u32::from(c)));
            }
            (other, _) => other,
        };
        tokens.push(TokenWithSpan::new(token, span));
    }
    check_depth(&tokens)?;
    Ok(tokens)
}

fn name_token(value: String) -> Token {
    Token::Word(Word { value, quote_style: Some('`'), keyword: Keyword::NoKeyword })
}

/// Adjacent strings are one.
fn text_token(text: String, previous: Option<&mut Token>) -> Option<Token> {
    let Some(Token::SingleQuotedString(before)) = previous else { return Some(Token::SingleQuotedString(text)) };
    before.push_str(&text);
    None
}

fn keyword_of(word: &Word, next: Option<&Token>) -> Keyword {
    match word.keyword {
        keyword if EXPRESSION_KEYWORDS.contains(&keyword) => keyword,
        keyword if CALL_KEYWORDS.contains(&keyword) && next == Some(&Token::LParen) => keyword,
        _ => Keyword::NoKeyword,
    }
}

/// `1L`, `2.5BD` and the like, which the tokenizer takes for names that begin with a digit.
fn is_suffixed_number(word: &str) -> bool {
    let suffix = word.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    suffix.len() < word.len() && ["y", "s", "l", "d", "f", "bd"].iter().any(|known| suffix.eq_ignore_ascii_case(known))
}

fn unescape(raw: &str, quote: char) -> String {
    let (mut units, mut rest) = (Vec::<u16>::with_capacity(raw.len()), raw);
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let code = |from: usize, to: usize, radix| {
            let digits = rest.get(from..to).filter(|digits| digits.chars().all(|digit| digit.is_digit(radix)))?;
            u16::from_str_radix(digits, radix).ok()
        };
        let (unit, length) = match (c, rest.chars().next()) {
            // A doubled quote ends one string and begins the next.
            _ if c == quote => continue,
            ('\\', Some('u')) if code(1, 5, 16).is_some() => (code(1, 5, 16), 5),
            ('\\', Some('0' | '1')) if code(0, 3, 8).is_some() => (code(0, 3, 8), 3),
            ('\\', Some('0')) => (Some(0), 1),
            ('\\', Some('b')) => (Some(8), 1),
            ('\\', Some('t')) => (Some(9), 1),
            ('\\', Some('n')) => (Some(10), 1),
            ('\\', Some('r')) => (Some(13), 1),
            ('\\', Some('Z')) => (Some(26), 1),
            // These keep their backslash, for LIKE.
            ('\\', Some('%' | '_')) => (Some(u16::from(b'\\')), 0),
            ('\\', Some(escaped)) => {
                units.extend(escaped.encode_utf16(&mut [0; 2]).iter());
                (None, escaped.len_utf8())
            }
            _ => {
                units.extend(c.encode_utf16(&mut [0; 2]).iter());
                (None, 0)
            }
        };
        units.extend(unit);
        rest = &rest[length..];
    }
    String::from_utf16_lossy(&units)
}

fn check_depth(tokens: &[TokenWithSpan]) -> Parsed<()> {
    /// Within one pair of brackets.
    #[derive(Default)]
    struct Level {
        operators: usize,
        deepest_inner: usize,
        deepest: usize,
    }
    let (mut outer, mut level) = (Vec::<Level>::new(), Level::default());
    for TokenWithSpan { token, span } in tokens {
        match token {
            Token::LParen | Token::LBracket => outer.push(std::mem::take(&mut level)),
            Token::RParen | Token::RBracket => {
                let inner = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                level.deepest_inner = level.deepest_inner.max(inner.deepest + 1);
                level.operators += usize::from(*token == Token::RBracket);
            }
            Token::Comma | Token::Word(Word { keyword: Keyword::WHEN | Keyword::FROM, .. }) => {
                level = Level { deepest: level.deepest, ..Level::default() };
            }
            Token::Word(word) if word.keyword == Keyword::NoKeyword && !word.value.eq_ignore_ascii_case("div") => {}
            Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::Plus | Token::Minus | Token::Mul | Token::Div => level.operators += MAX_OPERATORS / MAX_ARITHMETIC,
            _ => level.operators += 1,
        }
        level.deepest = level.deepest.max(level.operators + level.deepest_inner);
        if outer.len() > MAX_NESTING {
            return error_at(span.start, format!("brackets may be nested at most {MAX_NESTING} deep"));
        }
        if level.deepest > MAX_OPERATORS {
            return error_at(
                span.start,
                format!("an expression may chain at most {MAX_OPERATORS} operators, or {MAX_ARITHMETIC} of arithmetic"),
            );
        }
    }
    Ok(())
}
