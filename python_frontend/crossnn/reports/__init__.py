"""Results for people and for programs: terminal tables, JSON, JUnit XML, traces and HTML."""
