//! `situ-bindgen FOLDER MODULE.wasm` writes the module, its JavaScript and its types to the folder.

use std::error::Error;

use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, folder, module] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: situ-bindgen FOLDER MODULE.wasm".into());
    };
    let mut bindgen = Bindgen::new();
    bindgen.input_path(module).web(true)?.typescript(true).omit_default_module_path(true);
    Ok(bindgen.generate(folder)?)
}
