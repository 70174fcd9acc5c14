#[global_allocator]
static ALLOCATOR: hsinspect::Allocator = hsinspect::Allocator;

fn main() -> std::process::ExitCode {
    hsinspect::main()
}
