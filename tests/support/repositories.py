"""Git repositories for tasks to work in."""

import subprocess


def git(folder, *arguments):
    identity = ("-c", "user.name=Mei", "-c", "user.email=mei@example.com")
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True)


def repository_in(folder):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q")
    (folder / "a.txt").write_text("committed")
    git(folder, "add", "a.txt")
    git(folder, "commit", "-qm", "Begin")
    return folder
