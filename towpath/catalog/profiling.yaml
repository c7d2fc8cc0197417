languages:
  {.py: Python, .js: JavaScript, .jsx: JavaScript, .mjs: JavaScript, .ts: TypeScript, .tsx: TypeScript, .go: Go,
   .rs: Rust, .java: Java, .kt: Kotlin, .rb: Ruby, .php: PHP, .c: C, .h: C, .cc: C++, .cpp: C++, .cs: C#,
   .swift: Swift, .scala: Scala, .ex: Elixir, .sh: shell, .sql: SQL, .R: R, .html: HTML, .css: CSS, .vue: Vue,
   .tf: Terraform, .md: Markdown}
instructions: [AGENTS.md, CLAUDE.md, CONTRIBUTING.md, README.md, README.rst, .cursorrules, copilot-instructions.md]
toolchains: [python3, uv, node, npm, pnpm, yarn, go, cargo, java, mvn, gradle, ruby, php, dotnet, gcc, make, cmake, Rscript]
