"""A command tool: its arguments arrive as JSON on stdin, and what it prints goes to the model."""

import json
import sys
from pathlib import Path

arguments = json.load(sys.stdin)
books = json.loads(Path(__file__).with_name("contacts.json").read_text("utf-8"))
# userId comes from --context, so the model cannot ask for another user's contacts.
book = books.get(str(arguments["userId"]), [])
query = arguments["query"].casefold()
print(json.dumps([contact for contact in book if any(query in text.casefold() for text in contact.values())]))
