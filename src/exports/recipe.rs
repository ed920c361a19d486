//! Recipes: what one kind of package holds, who may ask for it, and with which parameters.

use std::collections::BTreeMap;

use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use sqlx::{Arguments, postgres::PgArguments, types::Uuid};

use super::Exports;
use crate::{
    Error, Result, Span,
    actor::{Actor, Permission, Role},
    text,
};

pub(super) const ENTRIES: &str = "entries";
const AUDIT: &str = "audit";

/// A `[recipes.NAME]` table.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    pub title: String,
    #[serde(default)]
    pub description: String,
    /// Absent only in the built-in recipes, which read Restante's own database.
    pub database: Option<String>,
    /// Who may ask for it, besides admins.
    #[serde(default)]
    pub roles: Vec<Role>,
    #[serde(default)]
    pub params: Vec<Param>,
    pub subject: Option<String>,
    #[serde(default)]
    pub tables: BTreeMap<String, String>,
    #[serde(default)]
    pub files: BTreeMap<String, FileGroup>,
    /// Tables that refer to exported ones, and are left out on purpose.
    #[serde(default)]
    pub left_out: Vec<String>,
    /// Tables and groups of files whose queries use no parameter on purpose, being the same for everyone.
    #[serde(default)]
    pub shared: Vec<String>,
    /// For reading all the rows.
    #[serde(default = "default_timeout")]
    pub timeout: Span,
}

fn default_timeout() -> Span {
    Span::seconds(600)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileGroup {
    pub store: String,
    /// Gives `key` and `name`.
    pub query: String,
    #[serde(default)]
    pub allow_missing: bool,
}

word_enum!(ParamType { Integer = "integer", Text = "text", Uuid = "uuid", Date = "date", Timestamp = "timestamp", Boolean = "boolean" });

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Param {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ParamType,
    pub label: Option<String>,
    /// Gives `value` and `label` for the ILIKE pattern in `$1`.
    pub lookup: Option<String>,
}

/// The values of a recipe's parameters, each in the one form that its type has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, FromJsonQueryResult, utoipa::ToSchema)]
#[schema(value_type = Object)]
pub struct Params(pub BTreeMap<String, Value>);

/// What those who may use a recipe see of it.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct RecipeCard {
    pub name: String,
    pub title: String,
    pub description: String,
    pub params: Vec<ParamCard>,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct ParamCard {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ParamType,
    pub label: String,
    pub has_lookup: bool,
}

impl Param {
    pub(super) fn label(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.name)
    }

    /// Checks a value, given as JSON or as typed into a form, binds it, and returns its one form.
    fn bind(&self, value: Option<&Value>, arguments: &mut PgArguments) -> Result<Value> {
        let given = match value {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text::storable(text.trim().into()),
            Some(other) => other.to_string(),
        };
        if given.is_empty() || given.len() > crate::filter::MAX_BYTES {
            return Err(Error::Invalid(format!("{} (`{}`) needs a value, of at most 4 KiB", self.label(), self.name)));
        }
        let not = |what: &str| Error::Invalid(format!("{} is `{given}`, which is not {what}", self.label()));
        let (bound, value) = match self.kind {
            ParamType::Text => (arguments.add(&given), given.as_str().into()),
            ParamType::Integer => {
                given.parse::<i64>().map(|n| (arguments.add(n), n.into())).map_err(|_| not("a whole number"))?
            }
            ParamType::Uuid => {
                given.parse::<Uuid>().map(|id| (arguments.add(id), id.to_string().into())).map_err(|_| not("a UUID"))?
            }
            ParamType::Date => {
                let date = text::time(&given)
                    .filter(|_| !given.contains(':'))
                    .ok_or_else(|| not("a date such as 2027-01-31"))?;
                (arguments.add(date.date_naive()), date.date_naive().to_string().into())
            }
            ParamType::Timestamp => {
                let time = text::time(&given).ok_or_else(|| not("a time such as 2027-01-31T09:30Z"))?;
                (arguments.add(time), serde_json::json!(time))
            }
            ParamType::Boolean => match given.to_lowercase().as_str() {
                "true" | "yes" => (arguments.add(true), true.into()),
                "false" | "no" => (arguments.add(false), false.into()),
                _ => return Err(not("true or false")),
            },
        };
        bound.map_err(|_| not("a usable value"))?;
        Ok(value)
    }
}

impl Recipe {
    /// A query that forgets `$1` would put everyone's rows into one person's package.
    pub(crate) fn unparameterised(&self) -> Option<&str> {
        let uses_one =
            |query: &str| query.split('$').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        let tables = self.tables.iter().map(|(name, query)| (name.as_str(), query));
        let files = self.files.iter().map(|(name, group)| (name.as_str(), &group.query));
        let mut queries = tables.chain(files).chain(self.subject.iter().map(|query| ("subject", query)));
        let found = queries.find(|(name, query)| !uses_one(query) && !self.shared.iter().any(|shared| shared == name));
        found.map(|(name, _)| name).filter(|_| !self.params.is_empty())
    }

    pub(super) fn bind(&self, given: &Params) -> Result<(Params, PgArguments)> {
        if let Some(unknown) = given.0.keys().find(|name| !self.params.iter().any(|param| param.name == **name)) {
            let known: Vec<_> = self.params.iter().map(|param| param.name.as_str()).collect();
            return Err(Error::Invalid(format!(
                "there is no parameter `{unknown}`; this recipe has [{}]",
                known.join(", ")
            )));
        }
        let (mut params, mut arguments) = (Params::default(), PgArguments::default());
        for param in &self.params {
            params.0.insert(param.name.clone(), param.bind(given.0.get(&param.name), &mut arguments)?);
        }
        Ok((params, arguments))
    }

    /// Tells one version of the definition from another.
    pub(super) fn hash(&self) -> Result<String> {
        Ok(hex::encode(Sha256::digest(serde_json::to_vec(self)?)))
    }

    pub(crate) fn built_in() -> [(String, Self); 2] {
        let param =
            |name: &str, kind, label: &str| Param { name: name.into(), kind, label: Some(label.into()), lookup: None };
        let recipe = |title: &str, description: &str, role, params, tables: &[(&str, &str)]| Self {
            title: title.into(),
            description: description.into(),
            database: None,
            roles: vec![role],
            params,
            subject: None,
            tables: tables.iter().map(|(name, query)| ((*name).into(), (*query).into())).collect(),
            files: BTreeMap::new(),
            left_out: Vec::new(),
            shared: Vec::new(),
            timeout: Span::seconds(3600),
        };
        let entries = recipe(
            "Dead-letter entries",
            "The entries that match a filter, in a form that can be imported again.",
            Role::Operator,
            vec![param("q", ParamType::Text, "Filter")],
            &[],
        );
        let audit = recipe(
            "Audit trail",
            "The log of actions, and the record of every export with its requests and downloads.",
            Role::Auditor,
            Vec::new(),
            &[
                ("actions", "select * from restante.audit order by id"),
                ("downloads", "select * from restante.export_download order by id"),
                ("requests", "select export_id, requester, reason, at from restante.export_request order by id"),
                (
                    "exports",
                    "select id, state, recipe, recipe_hash, title, params, subject, requested_at, snapshot_at, ready_at, contents,
                            size, sha256, location, expires_at, ended_at, end_reason, error
                     from restante.export order by id",
                ),
            ],
        );
        [(ENTRIES.into(), entries), (AUDIT.into(), audit)]
    }
}

/// A recipe's query, ready to stand in a `FROM`.
pub(super) fn subquery(query: &str) -> String {
    format!("(\n{}\n) restante_row", query.trim().trim_end_matches(';'))
}

impl Exports {
    /// The recipes that the actor may ask for.
    pub fn recipes(&self, actor: &Actor) -> Result<Vec<RecipeCard>> {
        actor.require(Permission::UseExports)?;
        let mut open: Vec<_> = self.recipes.iter().filter(|(_, recipe)| actor.has_any(&recipe.roles)).collect();
        open.sort_by_key(|(_, recipe)| recipe.database.is_none());
        let param = |param: &Param| ParamCard {
            name: param.name.clone(),
            kind: param.kind,
            label: param.label().into(),
            has_lookup: param.lookup.is_some(),
        };
        let card = |(name, recipe): (&String, &Recipe)| RecipeCard {
            name: name.clone(),
            title: recipe.title.clone(),
            description: recipe.description.clone(),
            params: recipe.params.iter().map(param).collect(),
        };
        Ok(open.into_iter().map(card).collect())
    }

    /// The recipe and its name as configured, if the actor may ask for it.
    pub(super) fn recipe(&self, actor: &Actor, name: &str) -> Result<(&String, &Recipe)> {
        actor.require(Permission::UseExports)?;
        let found = self.recipes.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        let (name, recipe) = found.ok_or_else(|| Error::NotFound(format!("the recipe `{name}`")))?;
        actor.require_any(&recipe.roles, &format!("The recipe `{name}`"))?;
        Ok((name, recipe))
    }

    pub(super) fn pool(&self, recipe: &Recipe) -> &sqlx::PgPool {
        recipe.database.as_ref().map_or(self.db.pool(), |name| &self.databases[name])
    }
}
