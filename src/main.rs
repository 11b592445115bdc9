fn main() -> std::process::ExitCode {
    subagent::main()
}
