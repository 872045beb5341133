//! Tokenizes a model's SQL fragment. An accepted fragment, enclosed in parentheses, cannot end its
//! statement or start another, in the engine or in its command-line client.

use super::Engine;
use crate::text;

const MAX_EXPRESSION_BYTES: usize = 2000;
const OPERATORS: &str = "(),.+-*/%<>=!|&~^";
/// The other engines parse these as quotes, comments, parameters or variables.
const POSTGRESQL_OPERATORS: &str = "[]@?#";
/// Unquoted, these are keywords even if a column has the same name.
const KEYWORDS: [&str; 14] = [
    "null", "true", "false", "and", "or", "not", "is", "in", "like", "between", "case", "when",
    "then", "else",
];

pub struct SqlExpression<'a> {
    pub tokens: Vec<SqlToken<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SqlToken<'a> {
    /// A keyword, a number or an unquoted identifier.
    Word(&'a str),
    /// The text between double quotes or backticks.
    Identifier(&'a str),
    /// A string literal, including its quotes.
    Literal(&'a str),
    Operator(&'a str),
    Whitespace,
}

impl<'a> SqlExpression<'a> {
    /// The error describes the violation, as a predicate of the fragment.
    pub fn parse(sql: &'a str, engine: Engine) -> Result<Self, String> {
        if sql.len() > MAX_EXPRESSION_BYTES {
            return Err(format!("exceeds {MAX_EXPRESSION_BYTES} bytes"));
        }
        let (mut rest, mut tokens, mut depth) = (sql.trim(), Vec::new(), 0_u32);
        while let Some(first) = rest.chars().next() {
            let (token, length) = read_token(rest, first, engine)?;
            match token {
                SqlToken::Operator("(" | "[") => depth += 1,
                SqlToken::Operator(")" | "]") => {
                    depth = depth.checked_sub(1).ok_or("has an unmatched closing parenthesis")?;
                }
                _ => {}
            }
            tokens.push(token);
            rest = &rest[length..];
        }
        match depth {
            0 if tokens.is_empty() => Err("is empty".into()),
            0 => Ok(Self { tokens }),
            _ => Err("has an unclosed parenthesis".into()),
        }
    }

    pub fn has_keyword(&self, keyword: &str) -> bool {
        self.tokens.iter().any(|token| token.is_keyword(keyword))
    }

    /// Returns the name at `index`, unless its context makes it a function, a type or a keyword.
    pub fn get_column_name(&self, index: usize) -> Option<&'a str> {
        let is_significant = |token: &&SqlToken| **token != SqlToken::Whitespace;
        let before = self.tokens[..index].iter().rfind(is_significant);
        let after = self.tokens[index + 1..].iter().find(is_significant);
        let is_type = before
            .is_some_and(|token| *token == SqlToken::Operator("::") || token.is_keyword("as"));
        let is_prefix = after.is_some_and(|token| {
            matches!(token, SqlToken::Operator("(" | ".") | SqlToken::Literal(_))
                || token.is_keyword("from")
        });
        match self.tokens[index] {
            token if KEYWORDS.iter().any(|keyword| token.is_keyword(keyword)) => None,
            token if token.is_keyword("end") && self.has_keyword("case") => None,
            SqlToken::Identifier(name) => Some(name),
            SqlToken::Word(name) if !is_type && !is_prefix => {
                Some(name).filter(|name| !name.starts_with(|c: char| c.is_ascii_digit()))
            }
            _ => None,
        }
    }
}

impl SqlToken<'_> {
    fn is_keyword(self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword))
    }
}

/// Returns the token at the start of `sql`, whose first character is `first`, and its byte length.
fn read_token(sql: &str, first: char, engine: Engine) -> Result<(SqlToken<'_>, usize), String> {
    let is_word_char = |c: char| c.is_alphanumeric() || c == '_';
    let is_postgresql = engine == Engine::Postgresql;
    if first.is_whitespace() {
        Ok((SqlToken::Whitespace, sql.len() - sql.trim_start().len()))
    } else if is_word_char(first) {
        let length = sql.find(|c| !is_word_char(c)).unwrap_or(sql.len());
        Ok((SqlToken::Word(&sql[..length]), length))
    } else if matches!(first, '\'' | '"' | '`') {
        let content = &sql[1..=sql[1..].find(first).ok_or("has an unclosed quote")?];
        // Whether a backslash escapes the closing quote depends on the engine and its settings.
        if content.ends_with('\\') {
            return Err("has a backslash before a quote".into());
        }
        if content.contains(char::is_control) || text::sanitize_controls(content) != content {
            return Err("has a control character".into());
        }
        let length = content.len() + 2;
        match first {
            '\'' => Ok((SqlToken::Literal(&sql[..length]), length)),
            _ => Ok((SqlToken::Identifier(content), length)),
        }
    } else if sql.starts_with("--") || sql.starts_with("/*") {
        Err("has a comment".into())
    } else if is_postgresql && sql.starts_with("::") {
        Ok((SqlToken::Operator("::"), 2))
    } else if OPERATORS.contains(first) || is_postgresql && POSTGRESQL_OPERATORS.contains(first) {
        Ok((SqlToken::Operator(&sql[..1]), 1))
    } else {
        Err(format!("has `{}` outside a string literal", first.escape_default()))
    }
}
