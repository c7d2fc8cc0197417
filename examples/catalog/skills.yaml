# It needs .towpath/skills/migrations/SKILL.md. To try the variant: --role coder=careful
version: 1
id: skills
roles:
  careful: {extends: coder, append: Make no change that cannot be rolled back.}
steps:
  - {id: code, kind: agent, role: coder, skills: [migrations]}
  - {id: verify, kind: verify, next: {fail: code}}
