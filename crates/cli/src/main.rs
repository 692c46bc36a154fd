//! The `situ` command.

#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    situ_cli::main()
}
