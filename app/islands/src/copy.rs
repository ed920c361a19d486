//! A button that copies text.

use std::time::Duration;

use leptos::prelude::*;

/// Hidden until it can work, which takes scripts and a secure page.
#[island]
pub fn CopyButton(text: String) -> impl IntoView {
    let (works, copied) = (RwSignal::new(false), RwSignal::new(false));
    Effect::new(move || works.set(window().is_secure_context()));
    let copy = move |_| {
        drop(window().navigator().clipboard().write_text(&text));
        copied.set(true);
        set_timeout(move || copied.set(false), Duration::from_millis(1500));
    };
    view! {
        <button type="button" hidden=move || !works.get() on:click=copy>
            {move || if copied.get() { "Copied" } else { "Copy" }}
        </button>
    }
}
