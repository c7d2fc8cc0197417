read_file: >-
  Read a text file, or look at an image. Lines come back numbered; the numbers and the tab after them are not part of
  the file. Long files come in pages: use offset and limit for more.
write_file: >-
  Create a file, or replace all of one. Missing folders are made. To change part of an existing file, use
  edit_file.
edit_file: >-
  Replace one exact piece of text in a file. `old` must match once, whitespace included, so give enough of
  the lines around it; or set replace_all. The file keeps its encoding, line endings and mode.
list_files: >-
  List the files under a folder, without those that git ignores. Narrow it with a glob such as `**/*.py`.
search: >-
  Search file contents with a regular expression, without the files that git ignores. Gives path, line
  number and line.
bash: >-
  Run a command with bash at the repository's root. It has no stdin. Each call is a new shell: the working
  directory, variables and anything started with & do not outlast it. /tmp lasts until you finish. Changes to the
  repository's files are kept. For a server or a watcher, set `background`: the command then goes on, and later
  commands reach it on 127.0.0.1, until you stop it or finish. Have it write logs and data under /tmp.
read_job: >-
  Give what a background command, or one of the project's processes, has printed since you last looked, and whether
  it still runs. It can first wait for the command to end.
stop_job: >-
  End a background command and all that it started, and give the rest of its output.
read_tool_output: >-
  Page through or search a result that was too long to show whole. Its `ref` is in that result.
ask_user: >-
  Ask a person, and get their answer. The run stands still until they reply, perhaps for hours, so ask only
  when the repository cannot tell you and a wrong guess would waste the work. Offer options when you can.
report_blocker: >-
  Stop, because the task cannot be done as things stand: something is missing or contradictory that you
  cannot fix from here. Say what you tried and what a person must do.
delegate: >-
  Have another agent look into something, and get its answer. It sees the files as they are now and can run commands, but
  changes nothing and has none of this conversation. It costs about as much as doing the work, so use it when the search
  would be long and only the conclusion matters.
browser: >-
  Open a page in Chromium, do the steps in order, and get the page's accessibility tree, its console errors, its failed
  requests and a screenshot. Each call is a new tab, so give all the steps of one scenario; cookies and local storage last.
  It reaches what your commands reach, such as the project's processes on 127.0.0.1.
submit: >-
  Hand in your result, which ends your work. Call it once, after everything else.
lookup: >-
  Search the profile and the inventories, also the parts that the brief left out. Each fact comes with an id
  that a step can cite.
submit_plan: >-
  Have a plan checked and recorded. It gives back every issue with its path. The last accepted plan counts.
request_clarification: >-
  Record one question for the person who set the goal, with the readings that you see. It is put to them if you
  end with no accepted plan.
