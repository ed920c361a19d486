//! Compiles a filter to an SQL condition on `entry e` and `entry_content c`. Every value is bound.

use sqlx::{
    Arguments, AssertSqlSafe, Encode, FromRow, Postgres, Type,
    postgres::{PgArguments, PgRow},
    query::QueryAs,
};

use super::json;
use crate::{
    Error, Result, Time,
    db::Db,
    error::describe_sql,
    filter::{Field, Filter, FilterError, Order, Root, Status, Step, Subject, Term, Value},
    text,
};

pub(crate) const ERROR: &str = "coalesce(e.later_error, c.error)";
pub(crate) const ERROR_TYPE: &str = "case when e.later_error is null then c.error_type else e.later_error_type end";

#[derive(Clone)]
pub(crate) struct Query {
    pub condition: String,
    arguments: PgArguments,
    needs_content: bool,
    /// Whether it reads only columns that the `tally` view has too.
    pub fits_tally: bool,
    /// Whether it asks for something that the payload index can find.
    pub suits_payload_index: bool,
    now: Time,
}

impl Query {
    pub async fn compile(db: &Db, filter: &Filter) -> Result<Self> {
        for (term, _) in filter.terms() {
            check_with_postgres(db, filter, term).await?;
        }
        let mut query = Self {
            condition: String::new(),
            arguments: PgArguments::default(),
            needs_content: false,
            fits_tally: true,
            suits_payload_index: filter.terms().into_iter().any(|(term, wanted)| wanted && is_indexed(term)),
            now: chrono::Utc::now(),
        };
        // Naming the stages, rather than excluding one, lets the index on them serve every filter.
        let unpurged = "e.stage in ('open', 'resent', 'resolved')";
        let reveals =
            |term: &Term| term.names(Status::Purged) || matches!(term, Term::Is(Subject::Field(Field::Id), _));
        let visible = match filter.asking(&reveals) {
            None => unpurged.into(),
            Some(part) if part == *filter => "true".into(),
            Some(part) => format!("{unpurged} or {}", query.filter(&part)),
        };
        query.condition = format!("({}) and ({visible})", query.filter(filter));
        Ok(query)
    }

    /// Adds an argument, and returns its placeholder.
    pub fn bind<'a>(&mut self, value: impl Encode<'a, Postgres> + Type<Postgres>) -> String {
        self.arguments.add(value).expect("text, numbers and times always encode");
        format!("${}", self.arguments.len())
    }

    /// `FROM` and `WHERE` for the matching entries with ids from `low` to `high`.
    pub fn matches(&mut self, low: i64, high: i64) -> String {
        let range = format!("between {} and {}", self.bind(low), self.bind(high));
        let content = if self.needs_content {
            format!("join restante.entry_content c on c.id = e.id and c.id {range}")
        } else {
            String::new()
        };
        format!("from restante.entry e {content} where e.id {range} and {}", self.condition)
    }

    pub fn with_content(self) -> Self {
        Self { needs_content: true, ..self }
    }

    pub fn build<T: for<'r> FromRow<'r, PgRow>>(self, sql: String) -> QueryAs<'static, Postgres, T, PgArguments> {
        sqlx::query_as_with(AssertSqlSafe(sql), self.arguments)
    }

    pub fn into_arguments(self) -> PgArguments {
        self.arguments
    }

    fn filter(&mut self, filter: &Filter) -> String {
        match filter {
            Filter::And(parts) => joined(parts.iter().map(|part| self.filter(part)), "and", "true"),
            Filter::Or(parts) => joined(parts.iter().map(|part| self.filter(part)), "or", "false"),
            // An absent field makes its condition null, which negation must count as no match.
            Filter::Not(part) => format!("({}) is not true", self.filter(part)),
            Filter::Term(term) => self.term(term),
        }
    }

    fn term(&mut self, term: &Term) -> String {
        match term {
            Term::Everything => "true".into(),
            Term::Text(value) => {
                let error = self.column(Field::Error);
                let body = "case when c.textual then convert_from(c.body, 'UTF8') end";
                // Where the body writes a character as an escape, the parsed copy has it in the clear.
                let parsed = (!value.text.is_ascii() || value.text.contains('/')).then_some("c.payload::text");
                let places = [error, ERROR_TYPE, "c.key", body].into_iter().chain(parsed);
                joined(places.map(|place| self.like(place, value, true)), "or", "false")
            }
            Term::Has(Subject::Field(Field::Operation)) => {
                format!("{} in (select unnest(acted) from restante.operation_batch)", self.column(Field::Id))
            }
            Term::Has(Subject::Field(Field::Error)) => format!("{} <> ''", self.column(Field::Error)),
            Term::Has(Subject::Field(field)) => format!("{} is not null", self.column(*field)),
            Term::Is(Subject::Field(field), values) => self.is(*field, values),
            Term::Compare(Subject::Field(Field::Failed), order, value) => {
                format!("{} {order} {}", self.column(Field::Failed), self.bind(value.time(self.now)))
            }
            Term::Compare(Subject::Field(field), order, value) => {
                format!("{} {order} {}", self.column(*field), self.bind(value.text.parse::<i64>().ok()))
            }
            Term::Has(Subject::Path(root, steps)) => self.exists(*root, json_path(steps)),
            Term::Is(Subject::Path(root, steps), values) => {
                let tests: Vec<_> = values.iter().map(path_equality).collect();
                self.exists(*root, format!("{} ? ({})", json_path(steps), tests.join(" || ")))
            }
            Term::Compare(Subject::Path(root, steps), order, value) => {
                self.exists(*root, format!("{} ? ({})", json_path(steps), path_range(*order, value)))
            }
            Term::Matches(root, path) => self.exists(*root, path.clone()),
            Term::Contains(root, json) => {
                format!("{} @> {}::jsonb", self.document(*root), self.bind(json::searchable(json)))
            }
        }
    }

    fn is(&mut self, field: Field, values: &[Value]) -> String {
        let column = self.column(field);
        let numbers: Vec<i64> = values.iter().filter_map(|value| value.text.parse().ok()).collect();
        let mut any = |test: &dyn Fn(&mut Self, &Value) -> String| {
            joined(values.iter().map(|value| test(self, value)), "or", "false")
        };
        match field {
            Field::Source => {
                let names = any(&|query, value| {
                    query.like("folded_name", &Value { text: text::fold(&value.text), ..*value }, false)
                });
                format!("{column} = any(array(select id from restante.source where {names}))")
            }
            Field::Error | Field::Stack => any(&|query, value| query.like(column, value, true)),
            Field::Type | Field::ErrorType => any(&|query, value| query.like(column, value, false)),
            Field::Key => any(&|query, value| match value.wildcard() {
                Some(_) => query.like(column, value, false),
                None => format!("{column} = {}", query.bind(&value.text)),
            }),
            Field::Failed => any(&|query, value| {
                let day = query.bind(value.time(query.now));
                format!("{column} >= {day} and {column} < {day} + interval '24 hours'")
            }),
            Field::Status => any(&|query, value| {
                let status = query.bind(&value.text);
                format!("{column} = {status} and e.stage = restante.stage({status})")
            }),
            Field::Operation => {
                format!(
                    "e.id in (select unnest(ids) from restante.operation_batch where operation_id = any({}))",
                    self.bind(numbers)
                )
            }
            Field::Id | Field::Cause | Field::Attempts | Field::Priority => {
                format!("{column} = any({})", self.bind(numbers))
            }
        }
    }

    fn column(&mut self, field: Field) -> &'static str {
        let column = match field {
            Field::Source => "e.source_id",
            Field::Status => "e.status",
            Field::Cause => "e.cause_id",
            Field::Id | Field::Operation => "e.id",
            Field::Attempts => "e.attempts",
            Field::Priority => "e.priority",
            Field::Failed => "e.failed_at",
            Field::Type => "c.event_type",
            Field::Key => "c.key",
            Field::Stack => "c.stack",
            Field::Error => ERROR,
            Field::ErrorType => ERROR_TYPE,
        };
        self.fits_tally &= matches!(field, Field::Source | Field::Status | Field::Cause);
        self.needs_content |= column.contains("c.");
        column
    }

    fn document(&mut self, root: Root) -> &'static str {
        (self.needs_content, self.fits_tally) = (true, false);
        match root {
            Root::Payload => "c.payload",
            Root::Context => "c.context",
            Root::Header => "c.header_index",
        }
    }

    fn exists(&mut self, root: Root, path: String) -> String {
        format!("{} @? {}::jsonpath", self.document(root), self.bind(path))
    }

    /// `text` is the value, or holds it if `anywhere`, ignoring case whatever the database's locale.
    fn like(&mut self, text: &str, value: &Value, anywhere: bool) -> String {
        let mut parts = value.wildcard().unwrap_or_else(|| vec![&value.text]);
        if anywhere {
            parts = [&[""], &parts[..], &[""]].concat();
        }
        if !value.text.is_ascii() {
            return format!("{text} ~ {}", self.bind(wildcard_regex(&parts)));
        }
        let pattern: Vec<_> = parts.iter().map(|part| text::like_literal(&part.to_lowercase())).collect();
        format!("lower({text} collate \"C\") like {}", self.bind(pattern.join("%")))
    }
}

fn is_indexed(term: &Term) -> bool {
    match term {
        Term::Is(Subject::Path(Root::Payload, _), values) => values.iter().all(|value| value.wildcard().is_none()),
        Term::Contains(root, _) | Term::Matches(root, _) => *root == Root::Payload,
        _ => false,
    }
}

fn joined(parts: impl Iterator<Item = String>, operator: &str, if_none: &str) -> String {
    let parts: Vec<_> = parts.map(|part| format!("({part})")).collect();
    if parts.is_empty() { if_none.into() } else { parts.join(&format!(" {operator} ")) }
}

fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// In JSONPath's default mode, a key applied to an array is applied to each element.
pub(super) fn json_path(steps: &[Step]) -> String {
    let step = |step: &Step| match step {
        Step::Key(key) => format!(".{}", json_string(key)),
        Step::Index(index) => format!("[{index}]"),
    };
    format!("${}", steps.iter().map(step).collect::<String>())
}

fn path_equality(value: &Value) -> String {
    if let Some(parts) = value.wildcard() {
        return format!("@ like_regex {} flag \"s\"", json_string(&wildcard_regex(&parts)));
    }
    let as_string = format!("@ == {}", json_string(&value.text));
    let is_literal =
        value.number().is_some() || !value.quoted && matches!(value.text.as_str(), "true" | "false" | "null");
    if is_literal { format!("@ == {} || {as_string}", value.text) } else { as_string }
}

fn path_range(order: Order, value: &Value) -> String {
    match value.number() {
        Some(number) => format!("@ {order} {number} || (@.type() == \"string\" && @.double() {order} {number})"),
        None => format!("@ {order} {}", json_string(&value.text)),
    }
}

/// Matches the parts in order with anything between them, each letter in either case.
fn wildcard_regex(parts: &[&str]) -> String {
    let character = |c: char| {
        let cases: Vec<char> = [c.to_lowercase().collect::<Vec<_>>(), c.to_uppercase().collect()]
            .into_iter()
            .filter_map(|case| (case.len() == 1 && case[0] != c).then(|| case[0]))
            .collect();
        match cases[..] {
            [] if c.is_ascii_punctuation() => format!("\\{c}"),
            [] => c.into(),
            _ => format!("[{c}{}]", String::from_iter(cases)),
        }
    };
    let parts: Vec<String> = parts.iter().map(|part| part.chars().map(character).collect()).collect();
    format!("^{}$", parts.join(".*"))
}

/// Refuses JSON and JSONPath that PostgreSQL would, while the fault can still be placed in the filter.
async fn check_with_postgres(db: &Db, filter: &Filter, term: &Term) -> Result<()> {
    let message = match term {
        Term::Contains(_, json) if json::searchable(json).is_none() => "this JSON is nested too deeply".into(),
        Term::Matches(_, path) => {
            match sqlx::query("select '{}' @? $1::jsonpath").bind(path).execute(db.pool()).await {
                Err(error @ sqlx::Error::Database(_)) => format!("this is not a JSONPath ({})", describe_sql(&error)),
                other => return Ok(other.map(drop)?),
            }
        }
        _ => return Ok(()),
    };
    let (whole, part) = (filter.to_string(), term.to_string());
    let position = whole[..whole.find(&part).unwrap_or(0)].chars().count();
    Err(Error::Filter(FilterError { message, position, length: part.chars().count(), suggestion: None }))
}
