//! Which JDKs and flags each test runs with.

use libtest_mimic::Trial;
use std::collections::HashMap;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

#[derive(Clone)]
pub struct Setup {
    pub jdk: u32,
    pub flags: Vec<String>,
    pub home: PathBuf,
}

fn entries(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| line.split_whitespace().collect())
}

impl Setup {
    /// Where `scripts/setup` installs what tests need.
    pub fn cache() -> PathBuf {
        let cache = env::var_os("XDG_CACHE_HOME")
            .map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
        cache.join("hsinspect")
    }

    pub fn new_lldb() -> PathBuf {
        Self::cache().join("lldb/bin/lldb")
    }

    pub fn new(jdk: u32, flags: &[&str]) -> Self {
        let home = Self::cache().join("jdk").join(jdk.to_string());
        Self { jdk, flags: flags.iter().map(|&flag| flag.into()).collect(), home }
    }

    pub fn with(&self, flags: &[&str]) -> Self {
        Self {
            flags: self.flags.iter().cloned().chain(flags.iter().map(|&flag| flag.into())).collect(),
            ..self.clone()
        }
    }

    pub fn has(&self, part: &str) -> bool {
        self.flags.iter().any(|flag| flag.contains(part))
    }

    pub fn tool(&self, name: &str) -> Command {
        Command::new(Self::new(self.jdk, &[]).home.join("bin").join(name))
    }

    /// Compiles a C program of the corpus against this JDK's headers.
    pub fn compile_c(&self, name: &str, options: &[&str], output: &Path) {
        let include = ["include", "lib/jvm/include"]
            .map(|it| self.home.join(it))
            .into_iter()
            .find(|it| it.join("jni.h").exists())
            .unwrap();
        let mut cc = Command::new("cc");
        cc.args(["-g", "-O1"])
            .args(options)
            .arg(Path::new("corpora/programs").join(name))
            .arg("-o")
            .arg(output);
        super::Outcome::of(cc.arg("-I").arg(&include).arg("-I").arg(include.join("linux")).arg("-ldl"))
            .expect(0);
    }

    /// The same with Debian's jars of these names, and a program in `corpora/programs/real` that uses them.
    pub fn with_real(&self, program: &str, jars: &[&str]) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("real-{program}-{}", self.jdk));
        let jars = jars.iter().map(|jar| {
            if jar.starts_with('/') { format!(":{jar}") } else { format!(":/usr/share/java/{jar}.jar") }
        });
        let path = format!("{}:{}{}", self.classes().display(), folder.display(), jars.collect::<String>());
        static COMPILED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
        let mut compiled = COMPILED.lock().unwrap();
        if !compiled.contains(&folder) {
            fs::create_dir_all(&folder).unwrap();
            let mut javac = self.tool("javac");
            javac
                .args(["-g", "-nowarn", "-cp", &path, "-sourcepath", "corpora/programs/real", "-d"])
                .arg(&folder);
            let outcome = super::Outcome::of(javac.arg(format!("corpora/programs/real/{program}.java")));
            compiled.push(folder);
            drop(compiled);
            outcome.expect(0);
        }
        self.with(&["-cp", &path])
    }

    /// The folder of the test programs, compiled once a run by this JDK.
    pub fn classes(&self) -> PathBuf {
        static COMPILED: LazyLock<Mutex<HashMap<u32, PathBuf>>> = LazyLock::new(Mutex::default);
        let compile = || {
            let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("classes-{}", self.jdk));
            fs::create_dir_all(&folder).unwrap();
            let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpora/programs");
            let newer: Vec<_> =
                (21..=self.jdk.min(22)).map(|jdk| programs.join(format!("jdk{jdk}"))).collect();
            let files = [programs].into_iter().chain(newer).flat_map(|folder| fs::read_dir(folder).unwrap());
            let sources = files
                .map(|file| file.unwrap().path())
                .filter(|path| path.extension() == Some("java".as_ref()));
            let mut javac = self.tool("javac");
            let output = javac
                .args(["-g", "-nowarn", "-encoding", "UTF-8", "-d"])
                .arg(&folder)
                .args(sources)
                .output()
                .unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            folder
        };
        COMPILED.lock().unwrap().entry(self.jdk).or_insert_with(compile).clone()
    }
}

#[derive(Default)]
pub struct Suite {
    pub trials: Vec<Trial>,
    /// What the tests that are being added need, and this machine lacks.
    lacking: Option<&'static str>,
}

impl Suite {
    /// Adds tests that need something of the machine. Without it they say so, and are skipped or, in CI,
    /// fail.
    pub fn provided(&mut self, is_there: bool, what: &'static str, add: impl FnOnce(&mut Self)) {
        self.lacking = Some(what).filter(|_| !is_there);
        add(self);
        self.lacking = None;
    }

    /// A test that needs no JVM.
    pub fn plain(&mut self, name: &str, test: fn()) {
        self.trials.push(Trial::test(name, move || {
            test();
            Ok(())
        }));
    }

    /// A test for each line of a section of the matrix.
    pub fn matrix(&mut self, section: &str, name: &str, test: fn(&Setup)) {
        let heading = format!("[{section}]");
        let lines = entries(include_str!("../../../corpora/matrix.txt"))
            .skip_while(|line| line[0] != heading)
            .skip(1);
        let lines: Vec<_> = lines.take_while(|line| !line[0].starts_with('[')).collect();
        assert!(!lines.is_empty(), "the matrix has no {heading}");
        lines.iter().for_each(|line| self.on(&line.join(" "), name, test));
    }

    /// A test for a line such as `8-17 -Xint` or `8,25`.
    pub fn on(&mut self, line: &str, name: &str, test: fn(&Setup)) {
        let words: Vec<_> = line.split(' ').collect();
        let is_wanted = |jdk: u32| {
            words[0].split(',').any(|range| {
                let (oldest, newest) = range.split_once('-').unwrap_or((range, range));
                (oldest.parse().unwrap()..=newest.parse().unwrap()).contains(&jdk)
            })
        };
        for entry in entries(include_str!("../../../corpora/jdks.txt")) {
            let setup = Setup::new(entry[0].parse().unwrap(), &words[1..]);
            if !is_wanted(setup.jdk) || (entry[2] != "always" && env::var_os("HSINSPECT_ALL_JDKS").is_none())
            {
                continue;
            }
            self.add(
                &format!("{name}::jdk{}{}", setup.jdk, setup.flags.concat().replace("-XX:", ":")),
                setup,
                test,
            );
        }
    }

    /// Like `on`, for a slow test: of the JDKs, only 8, 21 and 27 are run outside `--all`.
    pub fn on_most(&mut self, line: &str, name: &str, test: fn(&Setup)) {
        let known = self.trials.len();
        self.on(line, name, test);
        if env::var_os("HSINSPECT_ALL_JDKS").is_none() {
            let is_quick =
                |trial: &Trial| ["::jdk8", "::jdk21", "::jdk27"].iter().any(|jdk| trial.name().contains(jdk));
            self.trials.extract_if(known.., |trial| !is_quick(trial)).for_each(drop);
        }
    }

    /// A test on Debian's JDK 17 for another processor.
    pub fn foreign(&mut self, arch: &str, name: &str, test: fn(&Setup)) {
        let home = Setup::cache().join(format!("roots/{arch}/usr/lib/jvm/java-17-openjdk-{arch}"));
        self.add(&format!("{name}::{arch}"), Setup { home, ..Setup::new(17, &[]) }, test);
    }

    /// A test on Debian's JDK 11, which has Shenandoah.
    pub fn on_shenandoah_11(&mut self, name: &str, test: fn(&Setup)) {
        let home = Setup::cache().join("jdk/11-shenandoah");
        let setup = Setup { home, ..Setup::new(11, &["-XX:+UseShenandoahGC"]) };
        self.add(&format!("{name}::jdk11:+UseShenandoahGC"), setup, test);
    }

    /// A test that also needs a program which not every machine can install.
    pub fn needing(&mut self, program: &Path, jdk: u32, name: &str, test: fn(&Setup)) {
        self.add_if(program.exists(), name, Setup::new(jdk, &[]), test);
    }

    fn add(&mut self, name: &str, setup: Setup, test: fn(&Setup)) {
        self.add_if(true, name, setup, test);
    }

    fn add_if(&mut self, has_tools: bool, name: &str, setup: Setup, test: fn(&Setup)) {
        let is_installed = has_tools && setup.home.join("bin/java").exists();
        let lacking = if is_installed { self.lacking } else { Some("what scripts/setup installs") };
        let name = lacking.map_or(name.into(), |what| format!("{name} (needs {what})"));
        let trial = Trial::test(name, move || {
            assert_eq!(lacking, None);
            test(&setup);
            Ok(())
        });
        self.trials.push(trial.with_ignored_flag(lacking.is_some() && env::var_os("CI").is_none()));
    }
}
