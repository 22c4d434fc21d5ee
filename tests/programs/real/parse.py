"""parse.py ROUNDS: keeps the interpreter busy with its parser, compiler and library."""

import argparse
import ast
import inspect
import json
import re
import sys

source = inspect.getsource(argparse)
for _ in range(int(sys.argv[1])):
    text = ast.unparse(ast.parse(source))
    compile(text, "argparse", "exec")
    json.loads(json.dumps([line.split() for line in text.splitlines()]))
    sorted(re.findall(r"\w+\(", text), key=str.lower)
