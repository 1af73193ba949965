"""Debian's Tomcat, in a folder and on a loopback port of its own, with an application that leaks its class loader."""

import subprocess
import urllib.request
from pathlib import Path

import pytest
from harness import SOURCES, need, until
from java import reserved_port, traceable

HOME = Path("/usr/share/tomcat10")
SERVER = """<Server port="-1"><Service name="Catalina">
  <Connector address="127.0.0.1" port="{port}"/>
  <Engine name="Catalina" defaultHost="localhost"><Host name="localhost" appBase="webapps" autoDeploy="false"/></Engine>
</Service></Server>"""
APPLICATION = """<web-app metadata-complete="true">
  <servlet><servlet-name>all</servlet-name><servlet-class>{}</servlet-class><load-on-startup>1</load-on-startup></servlet>
  <servlet-mapping><servlet-name>all</servlet-name><url-pattern>/*</url-pattern></servlet-mapping>
</web-app>"""


class Tomcat:
    def __init__(self, lab, leak):
        """`leak` is one of those in tests/targets/tomcat/Catalog.java."""
        if not (HOME / "bin/bootstrap.jar").exists():
            pytest.skip("tomcat10-common is not installed")
        with reserved_port() as holder:
            self.port = holder.getsockname()[1]
            self.install(lab.directory)
            self.target = lab.spawn(
                *traceable(lab), need("java"), "-Xmx512m", "-XX:+UseSerialGC", "-XX:MarkSweepAlwaysCompactCount=1",
                f"-Dleak={leak}", f"-Dcatalina.home={HOME}", f"-Dcatalina.base={lab.directory}",
                "-Djava.util.logging.config.file=/dev/null", "-cp", f"{HOME}/bin/bootstrap.jar:{HOME}/bin/tomcat-juli.jar",
                "org.apache.catalina.startup.Bootstrap", "start")
            until(self.answers, "Tomcat to start")

    def install(self, base):
        files = {"conf/server.xml": SERVER.format(port=self.port),
                 "conf/catalina.properties": f"common.loader={base}/lib,{HOME}/lib/*.jar\n"
                                             "tomcat.util.scan.StandardJarScanFilter.jarsToSkip=*.jar",
                 "webapps/manager/META-INF/context.xml": '<Context privileged="true"/>',
                 "webapps/manager/WEB-INF/web.xml": APPLICATION.format("org.apache.catalina.manager.ManagerServlet"),
                 "webapps/shop/WEB-INF/web.xml": APPLICATION.format("shop.Catalog")}
        for name, text in files.items():
            (base / name).parent.mkdir(parents=True, exist_ok=True)
            (base / name).write_text(text)
        for source, folder in (("Registry", "lib"), ("Catalog", "webapps/shop/WEB-INF/classes")):
            subprocess.run([need("javac"), "-cp", f"{HOME}/lib/servlet-api.jar:{base}/lib", "-d", base / folder,
                            SOURCES / f"tomcat/{source}.java"], check=True)

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.port}{path}", timeout=60) as reply:
            return reply.read().decode()

    def answers(self):
        try:
            return self.get("/shop/") == "ready"
        except OSError:
            return False
