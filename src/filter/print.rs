//! Prints a filter so that it parses back to itself.

use std::fmt::{self, Display, Formatter};

use super::{Filter, Step, Subject, Term, Value, term::is_key_char};

impl Display for Filter {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let grouped = |part: &Self| match (self, part) {
            // After another word, it would be read as the start of `!=`.
            (_, Self::Term(Term::Text(Value { text, quoted: false }))) if text.starts_with('!') => format!("({part})"),
            (Self::Or(_), Self::And(_)) | (_, Self::Not(_) | Self::Term(_)) => part.to_string(),
            _ => format!("({part})"),
        };
        match self {
            Self::And(parts) => f.write_str(&parts.iter().map(grouped).collect::<Vec<_>>().join(" ")),
            Self::Or(parts) => f.write_str(&parts.iter().map(grouped).collect::<Vec<_>>().join(" OR ")),
            Self::Not(part) => write!(f, "-{}", grouped(part)),
            Self::Term(term) => term.fmt(f),
        }
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everything => f.write_str("*"),
            Self::Text(value) => value.fmt(f),
            Self::Has(subject) => write!(f, "has:{subject}"),
            Self::Is(subject, values) => {
                write!(f, "{subject}:{}", values.iter().map(Value::to_string).collect::<Vec<_>>().join(","))
            }
            Self::Compare(subject, order, value) => write!(f, "{subject}{order}{value}"),
            Self::Contains(root, json) => write!(f, "{root}@>'{}'", json.replace('\'', "''")),
            Self::Matches(root, path) => write!(f, "{root}@?'{}'", path.replace('\'', "''")),
        }
    }
}

impl Display for Subject {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (root, steps) = match self {
            Self::Field(field) => return field.fmt(f),
            Self::Path(root, steps) => (root, steps),
        };
        root.fmt(f)?;
        steps.iter().try_for_each(|step| match step {
            Step::Key(key) if !key.is_empty() && key.chars().all(is_key_char) => write!(f, ".{key}"),
            Step::Key(key) => write!(f, ".{}", quote(key)),
            Step::Index(index) => write!(f, "[{index}]"),
        })
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.quoted { f.write_str(&quote(&self.text)) } else { f.write_str(&self.text) }
    }
}

fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
