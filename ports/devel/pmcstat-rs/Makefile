# A skeleton, which has not been built in a ports tree. Set PROJECT_WWW and
# PROJECT_DISTSITE; `make makesum cargo-crates` then completes it. Save the
# list that it prints as Makefile.crates, and run `make makesum` once more.

PORTNAME=	pmcstat-rs
DISTVERSION=	0.1.0
CATEGORIES=	devel
MASTER_SITES=	${PROJECT_DISTSITE}

MAINTAINER=	ports@FreeBSD.org
COMMENT=	Record hwpmc logs and view them as call graphs and flame graphs
WWW=		${PROJECT_WWW}

# The CDDL is that of the crate inferno, which pmc-view links.
LICENSE=	BSD2CLAUSE CDDL
LICENSE_COMB=	multi
LICENSE_FILE_BSD2CLAUSE=	${WRKSRC}/LICENSE

USES=		cargo

CARGO_BUILD_ARGS=	--package pmcstat-rs --package pmc-view
CARGO_INSTALL_PATH=	pmcstat-rs pmc-view
CARGO_TEST_ARGS=	--workspace

PLIST_FILES=	bin/pmc-view \
		bin/pmcstat-rs \
		etc/rc.d/pmcstat_rs \
		share/bash-completion/completions/pmc-view \
		share/fish/vendor_completions.d/pmc-view.fish \
		share/man/man1/pmc-view.1.gz \
		share/man/man5/pmclog.5.gz \
		share/man/man8/pmcstat-rs.8.gz \
		share/zsh/site-functions/_pmc-view

# The project's home page, and the folder that has ${DISTNAME}.tar.gz, with a
# slash at its end.
PROJECT_WWW?=
PROJECT_DISTSITE?=

.if empty(PROJECT_WWW) || empty(PROJECT_DISTSITE)
IGNORE=		needs PROJECT_WWW and PROJECT_DISTSITE to be set
.endif

post-install:
	${SED} 's|%%PREFIX%%|${PREFIX}|' ${WRKSRC}/service/pmcstat_rs \
		> ${WRKDIR}/pmcstat_rs
	${INSTALL_SCRIPT} ${WRKDIR}/pmcstat_rs ${STAGEDIR}${PREFIX}/etc/rc.d
.for program in pmc-view pmcstat-rs
	${STRIP_CMD} ${STAGEDIR}${PREFIX}/bin/${program}
.endfor
.for page in pmc-view.1 pmclog.5 pmcstat-rs.8
	${INSTALL_MAN} ${WRKSRC}/man/${page} \
		${STAGEDIR}${PREFIX}/share/man/man${page:E}
.endfor
.for shell script in bash bash-completion/completions/pmc-view \
		fish fish/vendor_completions.d/pmc-view.fish \
		zsh zsh/site-functions/_pmc-view
	@${MKDIR} ${STAGEDIR}${PREFIX}/share/${script:H}
	${STAGEDIR}${PREFIX}/bin/pmc-view completions ${shell} \
		> ${STAGEDIR}${PREFIX}/share/${script}
.endfor

.include <bsd.port.mk>
