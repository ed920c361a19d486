//! The document around every page, with the navigation that the visitor's roles allow.

use leptos::prelude::*;
use restante_engine::actor::{Actor, Permission};
use restante_islands::Waiting;

use super::{Form, Message};
use crate::web::{assets, site, visit::Flash};

/// Each with its path, its name, and what it takes to open it.
const SECTIONS: &[(&str, &str, Option<Permission>)] = &[
    ("/", "Overview", Some(Permission::ReadEntries)),
    ("/entries", "Entries", Some(Permission::ReadEntries)),
    ("/operations", "Operations", Some(Permission::ReadEntries)),
    ("/sources", "Sources", Some(Permission::ReadEntries)),
    ("/exports", "Exports", Some(Permission::UseExports)),
    ("/audit", "Audit", Some(Permission::Audit)),
    ("/settings", "Settings", None),
];

#[component]
pub fn Frame(title: String, path: String, flash: Option<Flash>, children: Children) -> impl IntoView {
    let actor = use_context::<Actor>().filter(|actor| actor.account.is_some());
    let options = LeptosOptions::builder().output_name("restante").site_pkg_dir(assets::directory()).build();
    let has_islands = cfg!(islands) && actor.is_some();
    view! {
        <!DOCTYPE html>
        <html lang="en">
            <head>
                <meta charset="utf-8" />
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                <title>{format!("{title} · Restante")}</title>
                <link rel="icon" href=assets::href("icon.svg") />
                <link rel="stylesheet" href=assets::href("restante.css") />
                {has_islands.then(|| view! { <HydrationScripts options islands=true root=site::base() /> })}
            </head>
            <body>
                {actor.map(|actor| header(actor, &path))}
                <main>
                    {flash.map(|Flash { is_error, text, .. }| view! {
                        <p class=if is_error { "notice bad" } else { "notice good" } role=if is_error { "alert" } else { "status" }>
                            <Message text />
                        </p>
                    })}
                    {children()}
                </main>
                {has_islands.then(|| view! { <Waiting /> })}
            </body>
        </html>
    }
    .into_any()
}

fn header(actor: Actor, path: &str) -> AnyView {
    let section = format!("/{}", path.split('/').nth(1).filter(|first| *first != "causes").unwrap_or_default());
    let open = SECTIONS.iter().filter(|(_, _, needs)| needs.is_none_or(|permission| actor.may(permission)));
    let links = open.map(
        |(to, name, _)| view! { <a href=site::href(to) aria-current=(*to == section).then_some("page")>{*name}</a> },
    );
    let links = links.collect_view();
    view! {
        <header>
            <b class="brand">"Restante"</b>
            <nav aria-label="Sections">{links}</nav>
            <Form action="log_out" class="end row">
                <span class="soft who">{actor.name}</span>
                <button class="plain">"Log out"</button>
            </Form>
        </header>
    }
    .into_any()
}
