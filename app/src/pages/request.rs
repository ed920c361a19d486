//! Asking for a package: the recipe's form, finding the subject, and confirming it with a reason.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Display,
};

use axum::{extract::Query, response::Response};
use leptos::prelude::*;
use restante_engine::{
    Error, Result,
    entries::survey::{self, Survey},
    exports::{Choice, ExportRequest, Format, ParamCard, ParamType, Params, RecipeCard},
};

use crate::{
    ui::{Form, Hidden, Message, Reason, UnknownSources, words},
    web::{
        failure::explain,
        site, typed,
        visit::{Done, Visit, answer},
    },
};

/// A recipe's parameters as typed. In the query string each name has `p.` before it.
type Typed = BTreeMap<String, String>;

fn to_params(typed: impl IntoIterator<Item = (String, String)>) -> Params {
    Params(typed.into_iter().map(|(name, value)| (name, value.into())).collect())
}

/// The link to this page, for a recipe with these parameters.
pub fn href(recipe: &str, params: impl IntoIterator<Item = (impl Display, impl AsRef<str>)>) -> String {
    let params: Vec<_> = params.into_iter().map(|(name, value)| (format!("p.{name}"), value)).collect();
    let params = params.iter().map(|(name, value)| (name.as_str(), value.as_ref()));
    site::href_with("/exports/new", [("recipe", recipe)].into_iter().chain(params))
}

#[component]
pub fn ParamsForm(recipe: RecipeCard, params: Typed) -> impl IntoView {
    let field = |ParamCard { name, kind, label, has_lookup }| {
        let (value, name) = (params.get(&name).cloned().unwrap_or_default(), format!("p.{name}"));
        let input = match kind {
            ParamType::Boolean => view! {
                <select name=name><option value="true">"Yes"</option> <option value="false" selected=value == "false">"No"</option></select>
            }
            .into_any(),
            _ => view! {
                <input name=name value=value required type=if kind == ParamType::Date && !has_lookup { "date" } else { "text" } autocomplete="off"
                    placeholder=if has_lookup { "Type what you know to find it" } else if recipe.name == "entries" { "source:orders status:dead" } else { "" } />
            }
            .into_any(),
        };
        view! { <label class="grow">{label} {input}</label> }
    };
    let fields = recipe.params.iter().cloned().map(field).collect_view();
    view! {
        <form class="row wrap bottom" action=site::href("/exports/new")>
            <Hidden name="recipe" value=recipe.name />
            {fields}
            <button class="end">"Continue…"</button>
        </form>
    }
    .into_any()
}

pub async fn page(visit: &Visit, Query(query): Query<Typed>) -> Result<Response> {
    let (exports, actor, name) =
        (&visit.engine.exports, &visit.actor, query.get("recipe").cloned().unwrap_or_default());
    let recipe = exports.recipes(actor)?.into_iter().find(|recipe| recipe.name == name);
    let recipe = recipe.ok_or_else(|| Error::NotFound(format!("a recipe `{name}` that is open to you")))?;
    let is_changing = query.contains_key("change");
    let typed: Typed =
        query.into_iter().filter_map(|(name, value)| Some((name.strip_prefix("p.")?.into(), value))).collect();

    let subject = exports.subject(actor, &name, &to_params(typed.clone())).await;
    let mut choices = Vec::new();
    for param in recipe.params.iter().filter(|param| param.has_lookup && subject.is_err()) {
        let text = typed.get(&param.name).cloned().unwrap_or_default();
        choices.push((param.name.clone(), exports.lookup(actor, &name, &param.name, &text).await?, text));
    }
    let matching = match typed.get("q").filter(|_| name == "entries" && subject.is_ok() && !is_changing) {
        Some(q) => Some(survey::survey(&visit.engine.db, actor, &q.parse()?, survey::GLANCE).await?),
        None => None,
    };
    let title = recipe.title.clone();
    let content = move || {
        // Never beside the confirmation, which would not follow what is typed into them.
        let has_fields = !recipe.params.is_empty() && (is_changing || subject.is_err());
        let next = match subject {
            _ if is_changing => ().into_any(),
            Ok(subject) => confirmation(name, subject, typed.clone(), matching),
            Err(_) if choices.iter().any(|(_, found, _)| !found.is_empty()) => choices
                .into_iter()
                .map(|(param, found, _)| choice_list(&name, &typed, &param, found))
                .collect_view()
                .into_any(),
            Err(error) => {
                let sought =
                    choices.first().filter(|(.., text)| !text.trim().is_empty() && matches!(error, Error::Invalid(_)));
                let text = sought
                    .map_or_else(|| explain(&error).1, |(.., text)| format!("nothing was found for “{}”", text.trim()));
                view! { <p class="notice bad" role="alert"><Message text=words::sentence(&text) /></p> }.into_any()
            }
        };
        view! {
            <div class="stack medium">
                <h1>{recipe.title.clone()}</h1>
                {has_fields.then(|| view! { <div class="card"><ParamsForm recipe params=typed /></div> })}
                {next}
            </div>
        }
        .into_any()
    };
    visit.page(title, content).await
}

fn choice_list(recipe: &str, typed: &Typed, param: &str, choices: Vec<Choice>) -> AnyView {
    let more = (choices.len() >= 10)
        .then(|| view! { <p class="soft small">"Only the first ten are shown. Type more to narrow them."</p> });
    let choice = |Choice { value, label }| {
        let href = href(recipe, typed.iter().map(|(name, old)| (name, if name == param { &value } else { old })));
        view! { <a class="facet" href=href><span class="accent">{label}</span> <span class="soft">{value.clone()}</span></a> }
    };
    (!choices.is_empty()).then(|| view! { <div class="card"><h2>"Choose one"</h2> {choices.into_iter().map(choice).collect_view()} {more}</div> }).into_any()
}

fn confirmation(recipe: String, subject: String, typed: Typed, matching: Option<Survey>) -> AnyView {
    let change = (!typed.is_empty()).then(|| href(&recipe, &typed) + "&change=on");
    let count = matching.as_ref().filter(|survey| survey.is_exact).map(|survey| words::count(survey.count, "entry"));
    let has_csv = use_context::<typed::Typed>().is_none_or(|failed| failed.get("csv").is_some());
    view! {
        {matching.map(|survey| view! { <UnknownSources names=survey.unknown_sources /> })}
        <Form action="request_export" class="card stack">
            <div>
                <div class="row heading"><h2>"The package will be about"</h2> {change.map(|href| view! { <a class="end accent" href=href>"Change"</a> })}</div>
                <strong class="subject">{subject}</strong>
                {count.map(|count| view! { <div class="soft">{count} " now"</div> })}
            </div>
            <Hidden name="recipe" value=recipe />
            {typed.into_iter().map(|(name, value)| view! { <Hidden name=format!("params[{name}]") value /> }).collect_view()}
            <Reason required=true placeholder="Access request, ticket 8812" />
            <div class="row wrap">
                <label class="row"><input type="checkbox" name="csv" checked=has_csv /> "Include CSV files for spreadsheets"</label>
                <button class="primary end">"Request the package"</button>
            </div>
        </Form>
    }
    .into_any()
}

#[server(prefix = "/actions", endpoint = "request_export")]
async fn request_export(
    recipe: String,
    #[server(default)] params: HashMap<String, String>,
    #[server(default)] reason: String,
    #[server(default)] csv: String,
) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        let formats = if csv.is_empty() { vec![Format::Jsonl] } else { Vec::new() };
        let (export, is_new) = visit
            .engine
            .exports
            .request(&visit.actor, &ExportRequest { recipe, params: to_params(params), reason, formats })
            .await?;
        let done = Done::at(site::href(&format!("/exports/{}", export.id)));
        Ok(if is_new {
            done
        } else {
            done.saying("This package was already being built. Your request has been added to it.")
        })
    })
    .await
}
