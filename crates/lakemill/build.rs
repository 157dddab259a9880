//! Builds the studio with npm, for `serve.rs` to embed.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

const WEB: &str = "../../web";

fn npm(arguments: &[&str]) -> Result<(), Box<dyn Error>> {
    let status = Command::new("npm").args(arguments).current_dir(WEB).status();
    let status = status.map_err(|error| format!("building the studio needs Node.js 26 or later, with npm: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("npm {} failed", arguments.join(" ")).into()) }
}

fn main() -> Result<(), Box<dyn Error>> {
    for input in ["src", "index.html", "package-lock.json", "vite.config.ts"] {
        println!("cargo::rerun-if-changed={WEB}/{input}");
    }
    println!("cargo::rerun-if-changed=../../examples/demo");
    npm(&["run", "install-if-changed"])?;
    let out = Path::new(&env::var("OUT_DIR")?).join("studio");
    fs::create_dir_all(&out)?;
    npm(&["run", "build", "--", "--outDir", &out.to_string_lossy()])
}
