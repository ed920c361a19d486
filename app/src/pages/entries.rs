//! Entries: which ones, exactly? The filter's text is the page's only state.

use axum::{
    Json,
    extract::Query,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use leptos::prelude::*;
use restante_engine::{
    Error, Paging, Result,
    actor::{Actor, Permission},
    db::Db,
    entries::{
        EntryId, Status,
        columns::{self, Column},
        completion::{self, Suggestion},
        search::{self, Found, Search},
        survey::{self, Survey},
    },
    filter::{Field, Filter, FilterError},
};
use restante_islands::{Arrivals, Completion, Fill, Selection};
use serde::Deserialize;

use super::{facets, sources::FirstEntry, syntax::Syntax, system::replica_notice};
use crate::{
    ui::{self, Ago, Empty, EntryRows, Form, Hidden, Message, UnknownSources, words},
    web::{failure::Problem, guard::Caller, site, visit::Visit},
};

/// The page's query string.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Listed {
    q: String,
    cursor: Option<i64>,
    /// Payload paths, with spaces between them, and one more that was just typed.
    columns: String,
    add: String,
    #[serde(skip)]
    shown: Vec<Column>,
    /// `all` to search and count for longer.
    count: String,
}

impl Listed {
    /// Takes in the column that was just typed. One that cannot be used stays in its field, and the error says why.
    fn read_columns(&mut self) -> Result<()> {
        self.shown = columns::read(&self.columns)?;
        if !self.add.is_empty() {
            self.shown = columns::read(&format!("{} {}", self.columns, self.add))?;
            self.add.clear();
        }
        Ok(())
    }

    fn href(&self, q: &str, cursor: &str, columns: &[Column], count: &str) -> String {
        site::href_with("/entries", [("q", q), ("columns", &paths(columns)), ("cursor", cursor), ("count", count)])
    }

    pub fn with_filter(&self, filter: &impl ToString) -> String {
        self.href(&filter.to_string(), "", &self.shown, "")
    }

    pub fn is_thorough(&self) -> bool {
        self.count == "all"
    }

    pub fn thorough(&self) -> String {
        self.href(&self.q, &self.cursor.map(|cursor| cursor.to_string()).unwrap_or_default(), &self.shown, "all")
    }
}

fn paths(columns: &[Column]) -> String {
    columns.iter().map(|column| column.path.as_str()).collect::<Vec<_>>().join(" ")
}

async fn load(db: &Db, actor: &Actor, listed: &Listed) -> Result<(Filter, Found, Survey)> {
    let filter = listed.q.parse()?;
    let (patience, budget) =
        if listed.is_thorough() { (search::BUDGET, survey::THOROUGH) } else { (search::AT_ONCE, survey::GLANCE) };
    let paging = Paging { limit: None, cursor: listed.cursor };
    let search = Search { columns: &listed.shown, budget: patience, ..Search::new(&filter, paging) };
    let (found, mut survey) =
        tokio::try_join!(search::search(db, actor, search), survey::survey(db, actor, &filter, budget))?;
    if listed.cursor.is_none() {
        survey = survey::of_first_page(db, actor, survey, &found.listing).await?;
    }
    Ok((filter, found, survey))
}

pub async fn page(visit: &Visit, Query(mut listed): Query<Listed>) -> Result<Response> {
    visit.actor.require(Permission::ReadEntries)?;
    let bad_column = listed.read_columns().err().map(|error| words::sentence(&error.to_string()));
    let loaded = match visit.engine.read(&visit.actor, |db| load(db, &visit.actor, &listed)).await {
        Ok(loaded) => Ok(loaded),
        Err(Error::Filter(fault)) => Err(fault),
        Err(other) => return Err(other),
    };
    let status = if loaded.is_ok() { StatusCode::OK } else { StatusCode::BAD_REQUEST };
    let replica = replica_notice(visit);
    let content = move || {
        let below = match loaded {
            Ok((filter, found, survey)) => results(&listed, &filter, found, &survey),
            Err(fault) => refusal(&listed, fault),
        };
        view! {
            <h1 class="unseen">"Entries"</h1>
            {replica()}
            <form class="card search row" role="search" action=site::href("/entries")>
                <Completion value=listed.q.clone() url=site::href("/entries/completions") />
                {Some(paths(&listed.shown)).filter(|columns| !columns.is_empty()).map(|columns| view! { <Hidden name="columns" value=columns /> })}
                <button class="plain">"Search"</button>
                <button class="plain" type="button" popovertarget="syntax">"Syntax"</button>
            </form>
            <Syntax />
            {bad_column.map(|text| view! { <p class="notice bad" role="alert"><Message text /></p> })}
            {below}
        }
        .into_any()
    };
    Ok((status, visit.page("Entries", content).await?).into_response())
}

fn refusal(listed: &Listed, fault: FilterError) -> AnyView {
    let part = |skip, take| listed.q.chars().skip(skip).take(take).collect::<String>();
    let (before, after) = (part(0, fault.position), part(fault.position + fault.length, usize::MAX));
    let fix = fault.suggestion.map(|fix| format!("{before}{fix}{after}")).map(|fixed| {
        view! { <p>"Did you mean " <a class="accent" href=listed.with_filter(&fixed)><code>{fixed.clone()}</code></a> "?"</p> }
    });
    let marked = Some(part(fault.position, fault.length)).filter(|marked| !marked.is_empty()).unwrap_or(" ".into());
    view! {
        <div class="card stack" role="alert">
            <b class="bad"><Message text=words::sentence(&fault.message) /></b>
            <code class="fault">{Some(before).filter(|before| !before.is_empty())}<mark>{marked}</mark>{after}</code>
            {fix}
        </div>
    }
    .into_any()
}

fn results(listed: &Listed, filter: &Filter, found: Found, survey: &Survey) -> AnyView {
    let newest = found.listing.items.first().map_or(0, |entry| entry.id.0).to_string();
    let arrivals = (listed.cursor.is_none() && found.searched_back_to.is_none()).then(|| {
        view! { <Arrivals count_url=site::href_with("/entries/arrivals", [("q", listed.q.as_str()), ("cursor", &newest)]) show_url=listed.with_filter(&listed.q) /> }
    });
    let is_searching = found.searched_back_to.is_some() && !listed.is_thorough();
    let fill = (is_searching || !survey.histogram.is_complete && !listed.is_thorough())
        .then(|| view! { <Fill url=listed.thorough() /> });
    let list = list(listed, filter, found, survey, is_searching);
    view! {
        <UnknownSources names=survey.unknown_sources.clone() />
        <div class="rail">
            <aside class="facets" id="facets" data-live aria-label="Facets">{facets::facets(survey, filter, listed)}</aside>
            <div class="stack">
                <div class=if survey.is_exact && survey.count == 0 { "card uncharted" } else { "card" }>
                    <div class="row heading"><div class="row wrap" id="count" data-live>{facets::count(survey, listed)}</div> <span class="end">{arrivals}</span></div>
                    <div id="histogram" data-live>{facets::histogram(survey, filter, listed)}</div>
                </div>
                {list}
            </div>
        </div>
        {fill}
    }
    .into_any()
}

fn list(
    listed: &Listed,
    filter: &Filter,
    Found { listing, searched_back_to }: Found,
    survey: &Survey,
    is_searching: bool,
) -> AnyView {
    let (columns, add, selectable) = (listed.shown.clone(), listed.add.clone(), ui::may(Permission::Operate));
    let heading = |Column { path, .. }: &Column| {
        let others: Vec<_> = columns.iter().filter(|other| other.path != *path).cloned().collect();
        let remove = view! { <a href=listed.href(&listed.q, "", &others, "") aria-label=format!("Remove the column {path}")>" ×"</a> };
        view! { <code>{path.trim_start_matches("payload.").to_owned()}</code> {remove} }.into_any()
    };
    let rows = match (listing.items.is_empty(), searched_back_to) {
        (false, _) => view! { <EntryRows entries=listing.items selectable columns=columns.iter().map(heading).collect() /> }.into_any(),
        (true, Some(_)) => view! { <Empty title="No match yet">"The search has not reached the oldest entries."</Empty> }.into_any(),
        (true, None) if filter.is_empty() && survey.statuses.is_empty() => view! { <FirstEntry /> }.into_any(),
        (true, None) if listed.cursor.is_some() => view! { <Empty title="No older match">"The search has reached the oldest entry."</Empty> }.into_any(),
        (true, None) if filter.asks_for(Status::Dead) && filter.without(Field::Status).is_empty() => {
            view! { <Empty title="All clear">"No entry needs a person."</Empty> }.into_any()
        }
        (true, None) => view! { <Empty title="No entry matches">"Take a term away, or add " <code>"status:purged"</code> " to look among the purged."</Empty> }.into_any(),
    };
    let bar = selection_bar(listed, filter, survey, selectable);
    let newest = listed.cursor.map(|_| view! { <a class="button" href=listed.with_filter(&listed.q)>"Newest"</a> });
    let older = listing.next.map(|cursor| {
        let (words, href) = match searched_back_to {
            Some(_) if is_searching => ("Search further back", listed.thorough()),
            Some(_) => ("Search further back", listed.href(&listed.q, &cursor, &columns, "all")),
            None => ("Older", listed.href(&listed.q, &cursor, &columns, "")),
        };
        view! { <a class="button" href=href>{words}</a> }
    });
    // The longer search replaces the rows only of a page that is not full yet.
    let (q, rows_id) =
        (listed.q.clone(), if is_searching || listed.is_thorough() { "unfinished-rows" } else { "rows" });
    view! {
        <div class="card flush">
            <Form action="preview">{bar} <div class="scroll" id=rows_id data-live>{rows}</div></Form>
            <div class="bar last row wrap">
                <form class="row extra" action=site::href("/entries")>
                    <Hidden name="q" value=q /> <Hidden name="columns" value=paths(&columns) />
                    <input name="add" value=add class="mono" placeholder="payload.total" aria-label="Payload path to add as a column" required />
                    <button>"Add column"</button>
                </form>
                <div class="end row wrap" id=format!("after-{rows_id}") data-live>
                    <span class="warn">{searched_back_to.map(|time| view! { "Searched back to entries that arrived " <Ago time /> ". There may be more." })}</span>
                    {newest} {older}
                </div>
            </div>
        </div>
    }
    .into_any()
}

fn selection_bar(listed: &Listed, filter: &Filter, survey: &Survey, selectable: bool) -> AnyView {
    if !selectable || survey.is_exact && survey.count == 0 {
        return view! { <Selection /> }.into_any();
    }
    let button = |action: &'static str, words: &'static str, class: &'static str| view! { <button name="action" value=action class=class>{words}</button> };
    let buttons = match filter.asks_for(Status::Purged) {
        true => [
            Some(button("restore", "Restore…", "primary")),
            ui::may(Permission::Erase).then(|| button("erase", "Erase…", "bad")),
        ]
        .into_any(),
        false => [
            button("retry", "Retry…", "primary"),
            button("resolve", "Resolve…", ""),
            button("export", "Export…", ""),
            button("purge", "Purge…", "bad"),
        ]
        .into_any(),
    };
    view! {
        <div class="bar row wrap sticky">
            <Hidden name="q" value=listed.q.clone() />
            <Selection />
            <label class="row"><input type="checkbox" name="all" /> <span id="all" data-live>{facets::all_that_match(survey)}</span></label>
            <div class="end row wrap">{buttons}</div>
        </div>
    }
    .into_any()
}

pub async fn completions(
    Caller { engine, actor }: Caller,
    Query(listed): Query<Listed>,
) -> Result<Json<Vec<Suggestion>>, Problem> {
    Ok(Json(engine.read(&actor, |db| completion::complete(db, &actor, &listed.q)).await?))
}

pub async fn arrivals(Caller { engine, actor }: Caller, Query(listed): Query<Listed>) -> Result<Json<i64>, Problem> {
    let filter = listed.q.parse().map_err(Error::from)?;
    Ok(Json(
        engine.read(&actor, |db| search::count_newer(db, &actor, &filter, EntryId(listed.cursor.unwrap_or(0)))).await?,
    ))
}
