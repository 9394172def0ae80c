"""import-linter holds the order of the packages. This holds the files within them."""

import graphlib

import grimp


def test_no_files_import_each_other_even_for_types_or_inside_a_function():
    graph = grimp.build_graph("ctxopt", "ctxopt_parser", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "ctxopt.models.meter" in imports["ctxopt.models.case_calls"]
    graphlib.TopologicalSorter(imports).prepare()  # raises CycleError, which names the files
