fn main() -> std::process::ExitCode {
    cyclopsctl::main()
}
