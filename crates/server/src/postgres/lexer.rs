//! Reads SQL by PostgreSQL's rules, where `"x"` is a name and a backslash is plain, and writes it by Hive's.

use std::sync::LazyLock;

use itertools::Itertools;
use lakemill_types::{quote_name, quote_text};
use regex::Regex;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::parameters::Value;
use super::wire::{Outcome, refuse};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Lexeme {
    Word(String),
    Name(String),
    Text(String),
    /// Counts from 0.
    Parameter(usize),
    /// Spaces, or a comment.
    Blank,
    Mark(char),
}

/// PostgreSQL's names for types after `::`, longest first, where they are not Hive's or mean something else there.
const TYPE_NAMES: &[(&str, &str)] = &[
    ("timestamp without time zone", "timestamp"),
    ("timestamp with time zone", "timestamp"),
    ("character varying", "varchar"),
    ("timestamptz", "timestamp"),
    ("float", "double"),
    ("float4", "float"),
    ("float8", "double"),
    ("int2", "smallint"),
    ("int4", "int"),
    ("int8", "bigint"),
    ("bytea", "binary"),
    ("numeric", "decimal(38, 18)"),
    ("decimal", "decimal(38, 18)"),
];

/// The lexemes of one statement.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sql(pub Vec<Lexeme>);

pub(super) fn statements(script: &str) -> Outcome<Vec<Sql>> {
    static LEXEME: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(
            r#"(?s)\s+|--[^\n]*|/\*.*?\*/|[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|\$[0-9]+|\w+|."#,
        )
    });
    let Ok(pattern) = &*LEXEME else { refuse!("XX000", "the lexer's pattern is invalid") };
    let lexemes: Vec<_> = pattern.find_iter(script).map(|found| lexeme(found.as_str())).try_collect()?;
    let trimmed = |part: &[Lexeme]| {
        let (first, last) =
            (part.iter().position(|own| *own != Lexeme::Blank)?, part.iter().rposition(|own| *own != Lexeme::Blank)?);
        Some(Sql(part[first..=last].to_vec()))
    };
    Ok(lexemes.split(|own| *own == Lexeme::Mark(';')).filter_map(trimmed).collect())
}

fn lexeme(text: &str) -> Outcome<Lexeme> {
    let unquoted = |quote: &str| text[1..text.len() - 1].replace(&quote.repeat(2), quote);
    Ok(
        match text
            .chars()
            .next_tuple()
            .map_or((text.chars().next().unwrap_or(' '), None), |(first, second)| (first, Some(second)))
        {
            (quote @ ('\'' | '"' | '`'), None) => refuse!("42601", "a {quote} is never closed"),
            ('\'', _) => Lexeme::Text(unquoted("'")),
            ('"' | '`', _) => Lexeme::Name(unquoted(&text[..1])),
            ('e' | 'E', Some('\'')) => match Tokenizer::new(&PostgreSqlDialect {}, text).tokenize().as_deref() {
                Ok([Token::EscapedStringLiteral(value)]) => Lexeme::Text(value.clone()),
                _ => refuse!("42601", "cannot read the escapes of {text}"),
            },
            ('$', Some(_)) => match text[1..].parse::<u16>() {
                Ok(number @ 1..) => Lexeme::Parameter(usize::from(number) - 1),
                _ => refuse!("42P02", "there is no parameter {text}"),
            },
            ('-', Some('-')) | ('/', Some('*')) => Lexeme::Blank,
            (first, _) if first.is_whitespace() => Lexeme::Blank,
            (first, None) if !first.is_alphanumeric() && first != '_' => Lexeme::Mark(first),
            _ => Lexeme::Word(text.to_owned()),
        },
    )
}

impl Sql {
    pub fn significant(&self) -> impl Iterator<Item = &Lexeme> + Clone {
        self.0.iter().filter(|own| **own != Lexeme::Blank)
    }

    /// For each parameter, the word after its first `::`, if it has one.
    pub fn parameter_casts(&self) -> Vec<Option<&str>> {
        let mut casts = Vec::new();
        for (at, own) in self.0.iter().enumerate() {
            let Lexeme::Parameter(index) = *own else { continue };
            casts.resize(casts.len().max(index + 1), None);
            if let [Lexeme::Mark(':'), Lexeme::Mark(':'), Lexeme::Word(name), ..] = &self.0[at + 1..] {
                casts[index].get_or_insert(name.as_str());
            }
        }
        casts
    }

    /// Parameters become literals, quoted here.
    pub fn for_engine(&self, values: &[Value]) -> Outcome<String> {
        let (mut text, mut rest) = (String::new(), &self.0[..]);
        while let [first, others @ ..] = rest {
            rest = others;
            match first {
                Lexeme::Word(word) => text += word,
                Lexeme::Name(name) => text += &quote_name(name),
                Lexeme::Text(value)
                    if is_cast_to_instant(rest)
                        && let Some(instant) = Value::instant(value) =>
                {
                    text += &instant.for_engine()
                }
                Lexeme::Text(value) => text += &quote_text(value),
                Lexeme::Parameter(index) => text += &value(values, *index)?.for_engine(),
                Lexeme::Blank => text.push(' '),
                Lexeme::Mark(':') if let Some(((_, name), after)) = renamed_type(rest) => {
                    (text, rest) = (text + "::" + name, after)
                }
                Lexeme::Mark(mark) => text.push(*mark),
            }
        }
        Ok(text)
    }

    pub fn for_catalog(&self, values: &[Value]) -> Outcome<String> {
        let written = |own: &Lexeme| {
            Ok(match own {
                Lexeme::Word(word) => word.clone(),
                Lexeme::Name(name) => format!("\"{}\"", name.replace('"', "\"\"")),
                Lexeme::Text(text) => Value::Text(text.clone()).for_catalog(),
                Lexeme::Parameter(index) => value(values, *index)?.for_catalog(),
                Lexeme::Blank => " ".to_owned(),
                Lexeme::Mark(mark) => mark.to_string(),
            })
        };
        self.0.iter().map(written).collect()
    }
}

fn value(values: &[Value], index: usize) -> Outcome<&Value> {
    values.get(index).map_or_else(|| refuse!("42P02", "there is no parameter ${}", index + 1), Ok)
}

fn is_cast_to_instant(after: &[Lexeme]) -> bool {
    let cast = after.strip_prefix(&[Lexeme::Mark(':')]).and_then(renamed_type);
    cast.is_some_and(|((theirs, _), _)| matches!(theirs, "timestamptz" | "timestamp with time zone"))
}

/// If the lexemes after a `:` are another and one of [`TYPE_NAMES`], that entry and what follows it.
fn renamed_type(lexemes: &[Lexeme]) -> Option<((&'static str, &'static str), &[Lexeme])> {
    TYPE_NAMES.iter().find_map(|(theirs, ours)| {
        let rest =
            theirs.split(' ').try_fold(lexemes.strip_prefix(&[Lexeme::Mark(':')])?, |rest, wanted| match rest {
                [Lexeme::Word(word), rest @ ..] | [Lexeme::Blank, Lexeme::Word(word), rest @ ..] => {
                    word.eq_ignore_ascii_case(wanted).then_some(rest)
                }
                _ => None,
            })?;
        let has_size = matches!(rest, [Lexeme::Mark('('), ..] | [Lexeme::Blank, Lexeme::Mark('('), ..]);
        (!has_size || !ours.contains('(')).then_some(((*theirs, *ours), rest))
    })
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn translated(script: &str, values: &[Value]) -> Vec<String> {
        statements(script).unwrap().iter().map(|sql| sql.for_engine(values).unwrap()).collect()
    }

    #[test]
    fn names_strings_and_casts_follow_postgresql() {
        let script = r#"select "a""b", `c'`, 'x\;''', E'\n\u4e2d' -- $9 ;
            ; select $1::float8, 1::numeric, 1::numeric(3, 1), /* ' */ ''::timestamp with time zone;"#;
        let expected = [
            r#"select `a"b`, `c'`, 'x\\;\'', '\n中'"#,
            "select ('a')::double, 1::decimal(38, 18), 1::numeric(3, 1),   ''::timestamp",
        ];
        assert_eq!(translated(script, &[Value::Text("a".to_owned())]), expected);
    }

    #[test]
    fn no_parameter_changes_the_statement() {
        let mut random = StdRng::seed_from_u64(4);
        for _ in 0..2000 {
            let pieces =
                ["'", "\\", "\"", "`", ";", "--", "/*", "*/", "\n", "\0", "${x}", "$1", "中", "u0027", "047", "%"];
            let given: String = (0..random.random_range(0..8)).map(|_| *pieces.choose(&mut random).unwrap()).collect();
            let [sql] = &translated("select $1", &[Value::Text(given.clone())])[..] else { panic!() };
            let mut literals = Vec::new();
            let _ = sqlparser::ast::visit_expressions(&lakemill_syntax::parse_query(sql).unwrap(), |expr| {
                if let sqlparser::ast::Expr::Value(value) = expr {
                    literals.push(value.clone().into_string());
                }
                std::ops::ControlFlow::<()>::Continue(())
            });
            assert_eq!(literals, [Some(given)], "{sql}");
        }
    }
}
