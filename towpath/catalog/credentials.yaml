# Credentials that can be recognised by their form. Each pattern begins with fixed text, which keeps it fast.
patterns:
  a private key: '-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\s\S]{1,200}?[A-Za-z0-9+/]{60,}(?:\r?\n[A-Za-z0-9+/]{16,})?'
  an AWS access key: 'AKIA[A-Z2-7]{16}\b'
  a GitHub token: 'gh[pousr]_[A-Za-z0-9]{36,}'
  a fine-grained GitHub token: 'github_pat_\w{60,}'
  a GitLab token: 'glpat-[\w-]{20,}'
  an npm token: 'npm_[A-Za-z0-9]{36}\b'
  a PyPI token: 'pypi-AgE[\w-]{50,}'
  a Slack token: 'xox[abprs]-\d{8,}-[A-Za-z0-9-]{10,}'
  a Stripe key: 'k_live_[A-Za-z0-9]{24,}'
  a Google API key: 'AIza[\w-]{35}\b'
  an Anthropic key: 'sk-ant-[a-z]+\d\d-[\w-]{40,}'
  an OpenAI key: 'sk-(?:(?:proj|svcacct|admin)-[\w-]{40,}|\w{20}T3BlbkFJ\w{20})'
  a Hugging Face token: 'hf_[A-Za-z]{34}\b'

# A match that holds one of these is an example from documentation.
placeholder: 'EXAMPLE|[xX]{8}'

# The names of variables that hold a secret.
secret_name: 'KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL|AUTH|(^|_)PAT$'
