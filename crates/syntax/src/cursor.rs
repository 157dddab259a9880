//! Reading tokens by their text, whether or not sqlparser knows them as keywords.

use sqlparser::ast::{Ident, ObjectName};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token};

use crate::error::{Parsed, error_at};
use crate::{Name, PartitionSpec, Properties};

pub(crate) trait Cursor<'a> {
    fn parser(&mut self) -> &mut Parser<'a>;
    fn token(&self, ahead: usize) -> &Token;
    fn place(&self) -> Location;

    fn is_word(&self, ahead: usize, wanted: &str) -> bool {
        matches!(self.token(ahead), Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
    }

    /// Whether these words, separated by spaces, come next.
    fn sees(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(ahead, word)| self.is_word(ahead, word))
    }

    fn sees_any(&self, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.sees(words))
    }

    fn eat(&mut self, words: &str) -> bool {
        let seen = self.sees(words);
        if seen {
            words.split(' ').for_each(|_| self.parser().advance_token());
        }
        seen
    }

    fn eat_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.eat(words))
    }

    fn need(&mut self, words: &str) -> Parsed<()> {
        words.split(' ').try_for_each(|word| if self.eat(word) { Ok(()) } else { self.wanted(word) })
    }

    fn wanted<T>(&self, what: &str) -> Parsed<T> {
        match self.token(0) {
            Token::EOF => error_at(self.place(), format!("expected {what}, found the end")),
            token => error_at(self.place(), format!("expected {what}, found `{token}`")),
        }
    }

    /// Fails, naming the words, if any of them come next.
    fn refuse(&self, choices: &[&str]) -> Parsed<()> {
        match choices.iter().find(|words| self.sees(words)) {
            Some(words) => error_at(self.place(), format!("{words} is not supported")),
            None => Ok(()),
        }
    }

    /// Runs `then` if the words come next.
    fn after<T>(&mut self, words: &str, then: impl FnOnce(&mut Parser<'a>) -> Parsed<T>) -> Parsed<Option<T>> {
        self.eat(words).then(|| then(self.parser())).transpose()
    }

    fn eat_token(&mut self, token: Token) -> bool {
        self.parser().consume_token(&token)
    }

    fn need_token(&mut self, token: Token) -> Parsed<()> {
        if self.parser().consume_token(&token) { Ok(()) } else { self.wanted(&format!("`{token}`")) }
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Parser<'a>) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self.parser())?];
        while self.eat_token(Token::Comma) {
            items.push(item(self.parser())?);
        }
        Ok(items)
    }

    fn bracketed<T>(&mut self, inside: impl FnOnce(&mut Parser<'a>) -> Parsed<T>) -> Parsed<T> {
        self.need_token(Token::LParen)?;
        let value = inside(self.parser())?;
        self.need_token(Token::RParen)?;
        Ok(value)
    }

    fn bracketed_list<T>(&mut self, item: impl FnMut(&mut Parser<'a>) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.bracketed(|p| p.list(item))
    }

    fn ident(&mut self) -> Parsed<Ident> {
        if matches!(self.token(0), Token::Word(_)) { self.parser().parse_identifier() } else { self.wanted("a name") }
    }

    fn idents(&mut self) -> Parsed<Vec<Ident>> {
        self.bracketed_list(Parser::ident)
    }

    fn object_name(&mut self) -> Parsed<ObjectName> {
        let mut parts = vec![self.ident()?];
        while self.eat_token(Token::Period) {
            parts.push(self.ident()?);
        }
        // Hive reads `` `db.t` `` as two names.
        if let [only] = &parts[..]
            && let Some((database, name)) = only.value.split_once('.')
        {
            parts = [database, name].map(|part| Ident { value: part.to_owned(), ..only.clone() }).into();
        }
        Ok(parts.into())
    }

    fn name(&mut self) -> Parsed<Name> {
        let place = self.place();
        let parts = self.object_name()?.0;
        match parts.iter().filter_map(|part| part.as_ident().cloned()).collect::<Vec<_>>()[..] {
            [ref name] => Ok(Name { database: None, name: name.clone() }),
            [ref database, ref name] => Ok(Name { database: Some(database.clone()), name: name.clone() }),
            _ => error_at(place, "a name has at most two parts, as in `database.table`"),
        }
    }

    fn text(&mut self) -> Parsed<String> {
        let Token::SingleQuotedString(text) = self.token(0).clone() else { return self.wanted("a quoted string") };
        self.parser().advance_token();
        Ok(text)
    }

    fn number<N: std::str::FromStr>(&mut self) -> Parsed<N> {
        let number = if let Token::Number(digits, _) = self.token(0) { digits.parse().ok() } else { None };
        let Some(number) = number else { return self.wanted("a whole number") };
        self.parser().advance_token();
        Ok(number)
    }

    fn properties(&mut self) -> Parsed<Properties> {
        let scalar = |p: &mut Parser| match p.token(0) {
            Token::Number(..) | Token::Word(_) => Ok(p.next_token().to_string()),
            _ => p.text(),
        };
        let pair = |p: &mut Parser| {
            let key = if matches!(p.token(0), Token::Word(_)) { dotted(p)? } else { p.text()? };
            p.need_token(Token::Eq)?;
            Ok((key, scalar(p)?))
        };
        Ok(self.bracketed_list(pair)?.into_iter().collect())
    }

    /// `PARTITION (…)`, if it comes next.
    fn partition(&mut self) -> Parsed<PartitionSpec> {
        let item = |p: &mut Parser| Ok((p.ident()?, p.eat_token(Token::Eq).then(|| p.parse_expr()).transpose()?));
        Ok(self.after("PARTITION", |p| p.bracketed_list(item))?.unwrap_or_default())
    }
}

fn dotted(p: &mut Parser) -> Parsed<String> {
    let parts = p.object_name()?.0;
    Ok(parts.iter().filter_map(|part| Some(part.as_ident()?.value.as_str())).collect::<Vec<_>>().join("."))
}

impl<'a> Cursor<'a> for Parser<'a> {
    fn parser(&mut self) -> &mut Self {
        self
    }

    fn token(&self, ahead: usize) -> &Token {
        &self.token_at(self.index() + ahead).token
    }

    fn place(&self) -> Location {
        self.peek_token_ref().span.start
    }
}
