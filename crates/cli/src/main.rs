//! The `situ` command.

fn main() -> std::process::ExitCode {
    situ_cli::main()
}
