"""How a stream starts, pauses, resumes and ends."""
