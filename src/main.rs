fn main() -> std::process::ExitCode {
    hsinspect::main()
}
