"""The Jinja templates of reports and notebook views."""
