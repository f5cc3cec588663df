"""Makes a method of Tensor from each op whose first argument is a tensor. reference.py writes the two files."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOTICE = "// Written by ./run docs from the headers in ops/. Edit those.\n// clang-format off\n"
# Tensor::where has PyTorch's order of arguments.
BY_HAND = {"where"}
# Tensor is declared before these types are complete, so a default of theirs becomes a shorter overload.
INCOMPLETE = re.compile(r"\b(?!Number|Ints|Shape|Axes|GivenTensor)[A-Z]\w+")
DECLARATION = re.compile(r"^(\w+) (\w+)\((const Tensor&|Tensor&&) \w+(?:, ((?:[^;{]|\{\})*))?\);", re.MULTILINE)


@dataclass
class Parameter:
    type: str
    name: str
    default: str


@dataclass
class Method:
    result: str
    name: str
    qualifier: str
    parameters: list[Parameter]

    def signature(self, scope: str) -> str:
        """Defaults stand in the class alone, which has no `scope`."""
        parameters = [
            f"{p.type} {p.name}" + (f" = {p.default}" if p.default and not scope else "") for p in self.parameters
        ]
        return f"{self.result} {scope}{self.name}({', '.join(parameters)}) {self.qualifier}"

    def definition(self) -> str:
        arguments = ["std::move(static_cast<Tensor&>(*this))" if self.qualifier == "&&" else "self(*this)"]
        arguments += [parameter.name for parameter in self.parameters]
        return f"{self.signature('Methods::')} {{ return tilegrad::{self.name}({', '.join(arguments)}); }}"


def public_part(header: str) -> str:
    """What the header declares in the namespace tilegrad itself."""
    text = re.sub(r"/// @cond.*?/// @endcond", "", (ROOT / header).read_text(), flags=re.DOTALL)
    return re.sub(r"^namespace (?!tilegrad \{).*?^\}(?!;)", "", text, flags=re.DOTALL | re.MULTILINE)


def parameter_of(text: str) -> Parameter:
    declared, _, default = " ".join(text.split()).partition(" = ")
    kind, name = declared.rsplit(" ", 1)
    return Parameter("const Axes&" if name in ("axes", "shifts") else kind, name, default)


def overloads(result: str, name: str, qualifier: str, parameters: list[Parameter]) -> list[Method]:
    needy = [i for i, parameter in enumerate(parameters) if parameter.default and INCOMPLETE.search(parameter.type)]
    stated = [
        Parameter(p.type, p.name, "" if needy and i <= needy[-1] else p.default) for i, p in enumerate(parameters)
    ]
    counts = [i for i, parameter in enumerate(parameters) if parameter.default and not stated[i].default]
    return [Method(result, name, qualifier, stated[:count]) for count in [*counts, len(stated)]]


def methods_of(text: str) -> list[Method]:
    found = [match for match in DECLARATION.findall(text) if match[1] not in BY_HAND]
    reusing = {name for _, name, first, _ in found if first == "Tensor&&"}
    methods = []
    for result, name, first, rest in found:
        qualifier = "&&" if first == "Tensor&&" else "const&" if name in reusing else "const"
        methods += overloads(result, name, qualifier, [parameter_of(part) for part in rest.split(",") if part])
    return methods


def files(headers: list[str]) -> dict[Path, str]:
    texts = {header: public_part(header) for header in headers}
    methods = [method for text in texts.values() for method in methods_of(text)]
    declarations = "".join(f"{method.signature('')};\n" for method in methods)
    types = re.findall(r"^(struct|enum class) (\w+) \{", "".join(texts.values()), re.MULTILINE)
    forward = "".join(f"{kind} {name};\n" for kind, name in types if re.search(rf"\b{name}\b", declarations))
    includes = "".join(f'#include "tilegrad/{header}"\n' for header, text in texts.items() if methods_of(text))
    definitions = "".join(f"{method.definition()}\n" for method in methods)
    header = f"""{NOTICE}#pragma once

#include <optional>
#include <vector>

#include "tilegrad/framework/arguments.hpp"
#include "tilegrad/framework/dtype.hpp"

namespace tilegrad {{

/// @cond
{forward}/// @endcond

namespace detail::methods {{

class Methods {{
    using Tensors = std::vector<Tensor>;

public:
{textwrap.indent(declarations, "    ")}}};

}}  // namespace detail::methods
}}  // namespace tilegrad
"""
    source = f"""{NOTICE}{includes}
namespace tilegrad::detail::methods {{
namespace {{

const Tensor& self(const Methods& methods) {{ return static_cast<const Tensor&>(methods); }}

}}  // namespace

{definitions}
}}  // namespace tilegrad::detail::methods
"""
    return {ROOT / "framework" / "methods.hpp": header, ROOT / "ops" / "methods.cpp": source}
