//! The edits that a click on a facet, a bar or a value makes to a filter.

use super::{Field, Filter, Subject, Term, Value};

impl Term {
    /// `field` is exactly `value`.
    pub fn is(field: Field, value: impl ToString) -> Self {
        Self::Is(Subject::Field(field), vec![Value::exact(&value.to_string())])
    }

    pub fn subject(&self) -> Option<&Subject> {
        match self {
            Self::Has(subject) | Self::Is(subject, _) | Self::Compare(subject, ..) => Some(subject),
            _ => None,
        }
    }
}

impl From<Term> for Filter {
    fn from(term: Term) -> Self {
        Self::Term(term)
    }
}

impl Filter {
    /// The entries with these ids, whatever their status.
    pub fn ids(ids: &[impl ToString]) -> Self {
        Term::Is(Subject::Field(Field::Id), ids.iter().map(|id| Value::exact(&id.to_string())).collect()).into()
    }

    /// The parts that must all hold.
    fn parts(&self) -> &[Self] {
        match self {
            Self::And(parts) => parts,
            other => std::slice::from_ref(other),
        }
    }

    pub fn and(&self, term: Term) -> Self {
        let term = Self::Term(term);
        let others = self.parts().iter().filter(|part| **part != term && **part != Self::Term(Term::Everything));
        Self::And(others.cloned().chain([term.clone()]).collect())
    }

    /// Without the top-level terms on `field`.
    pub fn without(&self, field: Field) -> Self {
        let is_on_field =
            |part: &&Self| matches!(part, Self::Term(term) if term.subject() == Some(&Subject::Field(field)));
        Self::And(self.parts().iter().filter(|part| !is_on_field(part)).cloned().collect())
    }

    /// Whether a top-level term on `field` lists `value`.
    pub fn picks(&self, field: Field, value: &str) -> bool {
        self.parts().iter().any(|part| {
            matches!(part, Self::Term(Term::Is(Subject::Field(named), values))
                if *named == field && values.iter().any(|listed| listed.text.eq_ignore_ascii_case(value)))
        })
    }

    /// Narrows `field` to `value`, or lets it go if it was narrowed so already.
    pub fn toggle(&self, field: Field, value: &str) -> Self {
        let rest = self.without(field);
        if self.picks(field, value) { rest } else { rest.and(Term::is(field, value)) }
    }
}
