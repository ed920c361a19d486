//! The interactive components. Each adds to controls that already work as plain links and forms.

mod completion;
mod copy;
mod dom;
mod live;
mod selection;

pub use completion::Completion;
pub use copy::CopyButton;
pub use live::{Arrivals, Fill, Live, Waiting};
pub use selection::Selection;

#[cfg(feature = "hydrate")]
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn hydrate() {
    leptos::mount::hydrate_islands();
}
