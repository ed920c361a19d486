//! Compiles the islands to WebAssembly, for the binary to embed.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

const TARGET: &str = "wasm32-unknown-unknown";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rustc-check-cfg=cfg(islands)");
    println!("cargo::rerun-if-env-changed=RESTANTE_REQUIRE_ISLANDS");
    println!("cargo::rerun-if-changed=islands");
    println!("cargo::rerun-if-changed=../Cargo.lock");
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let libraries = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    let libraries = PathBuf::from(String::from_utf8(libraries.stdout)?.trim());
    if !libraries.exists() {
        let advice = format!("this toolchain has no {TARGET} target; add it with `rustup target add {TARGET}`");
        if env::var_os("RESTANTE_REQUIRE_ISLANDS").is_some() {
            return Err(advice.into());
        }
        println!("cargo::warning=building without islands, so pages will work by links and forms alone: {advice}");
        // Runs again once the target has been added.
        println!("cargo::rerun-if-changed={}", libraries.ancestors().nth(2).unwrap_or(&libraries).display());
        fs::write(out.join("restante.js"), "")?;
        return Ok(fs::write(out.join("restante_bg.wasm"), "")?);
    }

    // The outer build holds the lock on its own directory. This one is beside it, shared by every profile.
    let target_dir = out.ancestors().nth(4).map_or_else(|| out.clone(), Path::to_owned).join("islands");
    let status = Command::new(env::var("CARGO")?)
        .args(["rustc", "--package=restante-islands", "--features=hydrate", "--crate-type=cdylib"])
        .args(["--profile=islands", "--target", TARGET, "--target-dir"])
        .arg(&target_dir)
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("the islands did not compile to WebAssembly".into());
    }
    wasm_bindgen_cli_support::Bindgen::new()
        .input_path(target_dir.join(TARGET).join("islands/restante_islands.wasm"))
        .out_name("restante")
        .web(true)?
        .remove_name_section(true)
        .generate(&out)?;
    println!("cargo::rustc-cfg=islands");
    Ok(())
}
