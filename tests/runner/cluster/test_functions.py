"""A function's options on a real Ray cluster."""

import pytest

pytestmark = pytest.mark.xdist_group("ray")


def test_a_workers_function_runs_in_processes_of_its_own(project, cluster):
    cluster.add()
    project.write("helper.py", "def double(text): return text * 2")
    project.functions("""
        import os
        from stepmill import cached

        @cached
        def doubled(text):
            from helper import double
            print(text, file=open("computed", "a"))
            return double(text)

        @per_row(processes=True)
        def f(row):
            if row.user_data["q"] == "b":
                os.abort()
            if row.response == f"<{row.user_data['q']}>":  # not a placeholder
                row.user_data["twice"] = doubled(row.user_data["q"])
    """)
    assert "was lost" not in project.run(*project.on_ray, "ask.pp_func=pp_func.my.f", code=3)
    assert project.column("ask_post", "twice") == ["aa", "cc"]
    assert "crashed its process (Aborted)" in project.read("ask_failed")[0]["error"]
    project.run("ask.pp_func=pp_func.my.f", code=3)
    assert sorted((project.path / "computed").read_text().split()) == ["a", "c"]
