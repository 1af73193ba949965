"""Compiles the Java, C# and Go targets for an emulated guest, where that would take minutes and BUILD is read-only."""

import golang
from java import classes
from mono import assembly_of

for name in ("Hoard", "Holders", "OffHeap", "Service"):
    classes(name)
assembly_of("Objects", "-debug")
assembly_of("Holders")
assembly_of("Service")
for go in [None, *filter(golang.is_fetched, [golang.NEWEST])]:
    for sources in (["shop.go"], ["shop.go", "shop_profile.go"], ["shop.go", "shop_profile.go", "shop_library.go"], ["names.go"]):
        golang.build(*sources, go=go)
golang.build("service.go")
golang.build("service.go", "service_tuned.go")
for name in ("goroutines.go", "writers.go"):
    golang.build(name, flags=())
